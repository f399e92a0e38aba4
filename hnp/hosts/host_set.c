#include "hnp/hosts/host_set.h"

#include <stdlib.h>

#include "util/alloc.h"

static int compare_hosts(const void *one, const void *other)
{
    return (*(struct host *const *)one)->index - (*(struct host *const *)other)->index;
}

void host_set_sort(struct host_set *set)
{
    int kept = 0;

    if (set->count)
        qsort(set->items, (size_t)set->count, sizeof(struct host *), compare_hosts);
    for (int i = 0; i < set->count; i++)
        if (kept == 0 || set->items[kept - 1] != set->items[i])
            set->items[kept++] = set->items[i];
    set->count = kept;
}

void host_set_clear(struct host_set *set)
{
    free(set->items);
    *set = (struct host_set){0};
}

int host_set_place(const struct host_set *set, const struct host *host)
{
    struct host **found = set->count ? bsearch(&host, set->items, (size_t)set->count,
                                               sizeof(struct host *), compare_hosts)
                                     : NULL;

    return found ? (int)(found - set->items) : -1;
}

struct label host_set_format(const struct host_set *set)
{
    CLEANUP(strv_clear) struct strv names = {0};

    for (int i = 0; i < set->count; i++)
        strv_add(&names, set->items[i]->name);
    return format_hosts(&names);
}
