/* The manual must keep up with the table of options and with the limits. */
#include <regex.h>

#include "cli/files.h"
#include "cli/table.h"
#include "tests/unit/mapper_support.h"
#include "util/limits.h"

/* Takes `pattern`. */
static void assert_mentions(const char *manual, char *pattern)
{
    regex_t regex;

    assert_int_equal(regcomp(&regex, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB), 0);
    if (regexec(&regex, manual, 0, NULL, 0) != 0)
        assert_string_equal(pattern, "something in the page");
    regfree(&regex);
    free(pattern);
}

static void assert_mentions_each(const char *manual, const char *before, const char *list)
{
    struct strv words = {0};

    strv_split(&words, list ? list : "", " !");
    for (int i = 0; i < words.count; i++)
        assert_mentions(manual, xasprintf("%s%s( |$)", before, words.items[i]));
    strv_clear(&words);
}

static void has_every_option(void **state)
{
    for (int i = 0; i < option_row_count; i++)
        assert_mentions_each(*state, "^\\.It Fl (.* , )?-?", option_rows[i].names);
}

static void has_every_variable_and_key(void **state)
{
    for (int i = 0; i < option_row_count; i++) {
        assert_mentions_each(*state, "(^| )", option_rows[i].variables);
        assert_mentions_each(*state, "(^| )", option_rows[i].mca_keys);
    }
}

static void has_the_limits(void **state)
{
    static const struct {
        const char *what;
        int value;
    } limits[] = {
        {"Ranks", LIMIT_RANKS},
        {"Programs", LIMIT_PROGRAMS},
        {"Jobs", LIMIT_JOBS},
        {"Hosts", LIMIT_HOSTS},
        {"Bytes in a host", LIMIT_HOST_NAME},
        {"Bytes in a cluster", LIMIT_CLUSTER_NAME},
        {"CPUs", LIMIT_CPUS},
        {"A hostfile", LIMIT_FILE_BYTES >> 20},
        {"Words", LIMIT_WORDS},
        {"Variables", LIMIT_VARIABLES},
        {"A frame", LIMIT_FRAME_BYTES >> 20},
        {"Depth", LIMIT_JSON_DEPTH},
        {"A PMI", LIMIT_PMI_LINE >> 10},
    };

    for (int i = 0; i < COUNT_OF(limits); i++)
        assert_mentions(*state,
                        xasprintf("^\\.It %s.* Ta %d( .iB)?$", limits[i].what, limits[i].value));
}

/* Replaces the page's path in `*state` with its text. */
static int read_page(void **state)
{
    struct error err;

    *state = user_file_read(".", *state, &err);
    return *state ? 0 : -1;
}

static int free_page(void **state)
{
    free(*state);
    return 0;
}

#define ON_PAGE(test, path)                                                                        \
    cmocka_unit_test_prestate_setup_teardown(test, read_page, free_page, (char[]){path})

int main(void)
{
    const struct CMUnitTest tests[] = {
        ON_PAGE(has_every_option, "man/muster.1"),
        ON_PAGE(has_every_variable_and_key, "man/muster-environment.7"),
        ON_PAGE(has_the_limits, "man/muster.1"),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
