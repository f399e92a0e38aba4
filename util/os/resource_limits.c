#include "util/os/resource_limits.h"

#include <ctype.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

static const struct {
    const char *name;
    int resource;
    bool is_forwarded;
} kinds[] = {
    {"core", RLIMIT_CORE, true},          {"stacksize", RLIMIT_STACK, true},
    {"memlock", RLIMIT_MEMLOCK, true},    {"openfiles", RLIMIT_NOFILE, true},
    {"filesize", RLIMIT_FSIZE, false},    {"maxmem", RLIMIT_AS, false},
    {"maxchildren", RLIMIT_NPROC, false},
};

/* Returns the resource, or -1. A name alone asks for all that the host allows. */
static int read_item(const char *item, rlim_t *value)
{
    size_t size = strcspn(item, ":");
    const char *number = item[size] ? item + size + 1 : "max";
    char *end;

    *value = strtoull(number, &end, 10);
    if (strcmp(number, "max") == 0 || strcmp(number, "unlimited") == 0)
        *value = RLIM_INFINITY;
    else if (!isdigit((unsigned char)*number) || *end)
        return -1;
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (strlen(kinds[i].name) == size && starts_with(item, kinds[i].name))
            return kinds[i].resource;
    return -1;
}

void resource_limits_list(struct strv *items)
{
    struct rlimit limit;

    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].is_forwarded && getrlimit(kinds[i].resource, &limit) == 0)
            strv_take(items, xasprintf("%s:%ju", kinds[i].name, (uintmax_t)limit.rlim_cur));
}

int resource_limits_parse(const char *text, struct strv *items, struct error *err)
{
    int first = items->count;
    rlim_t value;

    if (strcmp(text, "1") == 0)
        text = "openfiles,maxchildren,filesize";
    if (strcmp(text, "0") != 0)
        strv_split(items, text, ",");
    for (int i = first; i < items->count; i++)
        if (read_item(items->items[i], &value) < 0)
            return fail(err,
                        "'%.100s' is not a limit; write NAME or NAME:NUMBER, with core, stacksize, "
                        "memlock, openfiles, filesize, maxmem or maxchildren",
                        items->items[i]);
    return 0;
}

struct resource_limits resource_limits_resolve(const struct strv *items, struct rlimit open_files)
{
    struct resource_limits limits = {.is_raised[RLIMIT_NOFILE] = true,
                                     .values[RLIMIT_NOFILE] = open_files};

    for (int i = 0; i < items->count; i++) {
        rlim_t wanted;
        int resource = read_item(items->items[i], &wanted);

        if (resource < 0)
            continue;
        struct rlimit *limit = &limits.values[resource];
        if (!limits.is_raised[resource])
            getrlimit(resource, limit);
        if (MIN(wanted, limit->rlim_max) > limit->rlim_cur) {
            limit->rlim_cur = MIN(wanted, limit->rlim_max);
            limits.is_raised[resource] = true;
        }
    }
    return limits;
}

void resource_limits_apply(const struct resource_limits *limits)
{
    for (int resource = 0; resource < RLIM_NLIMITS; resource++)
        if (limits->is_raised[resource])
            setrlimit(resource, &limits->values[resource]);
}
