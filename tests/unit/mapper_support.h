/* cmocka, and assertions that unit tests share. */
#ifndef MUSTER_TESTS_MAPPER_SUPPORT_H
#define MUSTER_TESTS_MAPPER_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "mapper/hosts/hosts.h"
#include "util/alloc.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* Frees `actual`. */
static inline void assert_text(char *actual, const char *expected)
{
    assert_string_equal(actual, expected);
    free(actual);
}

static inline void assert_says(const struct error *err, const char *fact)
{
    if (strstr(err->text, fact) == NULL)
        assert_string_equal(err->text, fact);
}

static inline void assert_done(int status, const struct error *err)
{
    assert_string_equal(status < 0 ? err->text : "", "");
}

static inline void add_hosts(struct host_list *list, const char *text, enum host_syntax syntax)
{
    struct error err;

    assert_done(host_list_parse(list, text, strlen(text), syntax, "hosts", &err), &err);
}

/* A number from 0 to below `bound`: the same ones for a seed, whatever the C library. */
static inline int draw(uint64_t *seed, int bound)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (int)((*seed >> 33) % (uint64_t)bound);
}

#endif
