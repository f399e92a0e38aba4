#include "mapper/steps/adapt.h"

#include "mapper/policy/merge.h"
#include "util/alloc.h"

struct present_hosts {
    const struct pool_host *pool;
    int count;
    struct table by_name; /* and by alias */
};

/* Adds one entry for all of the host's slots, unless the list has got that already. */
static void restate(struct host_list *list, const struct pool_host *host, enum host_syntax syntax,
                    struct table *restated)
{
    const struct host_slots *slots = &host->slots;
    bool is_bare = syntax == HOSTS_LIST && slots->stated == 0 && slots->automatic == 0;

    if (table_put(restated, host->name, list) == NULL)
        host_list_add(
            list, &(struct host_entry){(char *)host->name,
                                       .slots = is_bare ? SLOTS_UNSTATED
                                                        : host_slots_count(slots, host->topology),
                                       .syntax = syntax});
}

static void adapt_list(struct host_list *list, const struct present_hosts *present, bool takes_new)
{
    struct host_list adapted = {0};
    struct table restated = {0};

    for (int i = 0; i < list->count; i++) {
        const struct pool_host *host = table_get(&present->by_name, list->entries[i].name);

        if (host && host->is_changed)
            restate(&adapted, host, list->entries[i].syntax, &restated);
        else if (host)
            host_list_add(&adapted, &list->entries[i]);
    }
    for (int i = 0; takes_new && list->count && i < present->count; i++)
        if (present->pool[i].is_changed)
            restate(&adapted, &present->pool[i], list->entries[0].syntax, &restated);
    table_clear(&restated, NULL);
    host_list_clear(list);
    *list = adapted;
}

static void index_hosts(struct present_hosts *present)
{
    for (int i = 0; i < present->count; i++) {
        const struct pool_host *host = &present->pool[i];

        table_put(&present->by_name, host->name, (void *)host);
        for (int j = 0; host->aliases && j < host->aliases->count; j++)
            table_put(&present->by_name, host->aliases->items[j], (void *)host);
    }
}

int request_adapt(struct map_request *request, const struct pool_host *pool, int count,
                  struct error *err)
{
    struct present_hosts present = {pool, count, {0}};
    CLEANUP_FREE const struct host_list **lists =
        xcalloc((size_t)request->program_count, sizeof(struct host_list *));

    index_hosts(&present);
    for (int i = 0; i < request->program_count; i++) {
        struct map_program *program = &request->programs[i];
        bool takes_new = request->program_count == 1 || program->most_ranks > 0;

        lists[i] = program_list(request, program);
        adapt_list(&program->hosts, &present, takes_new);
        adapt_list(&program->hostfile, &present, takes_new);
    }
    adapt_list(&request->hosts, &present, true);
    adapt_list(&request->hostfile, &present, true);
    adapt_list(&request->allocation, &present, true);
    table_clear(&present.by_name, NULL);
    for (int i = 0; i < request->program_count; i++)
        if (lists[i] && lists[i]->count == 0)
            return fail(err, "none of the hosts listed for program %d is there", i + 1);
    return 0;
}
