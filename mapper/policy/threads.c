#include "mapper/policy/threads.h"

#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"
#include "util/limits.h"

#define VARIABLE "OMP_NUM_THREADS"

static const char *value_in(const struct strv *inherited, const struct strv *overrides)
{
    for (int i = overrides->count - 1; i >= 0; i--) {
        if (strcmp(overrides->items[i], VARIABLE) == 0)
            return NULL;
        if (starts_with(overrides->items[i], VARIABLE "="))
            return overrides->items[i] + strlen(VARIABLE "=");
    }
    return env_get(inherited, VARIABLE);
}

/* A list such as "4,2" is for nested regions, whose threads multiply. */
int threads_in_environment(const struct strv *inherited, const struct strv *overrides)
{
    CLEANUP(strv_clear) struct strv counts = {0};
    long long threads = 1;

    strv_split(&counts, value_in(inherited, overrides), ", \t\r");
    for (int i = 0, count; i < counts.count; i++)
        threads = parse_int(counts.items[i], 1, LIMIT_CPUS, &count)
                      ? MIN(threads * count, LIMIT_CPUS)
                      : 0;
    return counts.count ? (int)threads : 0;
}

void add_threads_variable(struct strv *overrides, int threads)
{
    if (threads > 0)
        strv_take(overrides, xasprintf(VARIABLE "=%d", threads));
}
