#include "mapper/steps/words.h"

#include <stdlib.h>

#include "util/alloc.h"

char *mapping_words(const struct mapping *mapping)
{
    char *list, *words;

    switch (mapping->by) {
    case MAP_BY_NODE:
        return xstrdup("node");
    case MAP_BY_OBJECT:
        return xasprintf("%s%s", level_name(mapping->level), mapping->span ? ":SPAN" : "");
    case MAP_BY_PPR:
        return xasprintf("ppr:%d:%s", mapping->per_object, level_name(mapping->level));
    case MAP_BY_SEQ:
        return mapping->file ? xasprintf("seq:file=%s", mapping->file) : xstrdup("seq");
    case MAP_BY_RANKFILE:
        return xasprintf("rankfile:file=%s", mapping->file);
    case MAP_BY_PE_LIST:
        list = ranges_format(mapping->pe_list.items, mapping->pe_list.count);
        words = xasprintf("pe-list=%s%s", list, mapping->ordered ? ":ORDERED" : "");
        free(list);
        return words;
    default:
        if (mapping->per_gpu > 1)
            return xasprintf("ppr:%d:gpu", mapping->per_gpu);
        return xstrdup(mapping->shares_gpus ? "gpu:SHARED" : mapping->per_gpu ? "gpu" : "slot");
    }
}

char *ranking_words(const struct ranking *ranking)
{
    static const char *const names[] = {
        [RANK_BY_SLOT] = "slot", [RANK_BY_NODE] = "node", [RANK_BY_FILL] = "fill",
        [RANK_BY_SPAN] = "span", [RANK_BY_LIST] = "list",
    };

    if (ranking->by == RANK_BY_OBJECT)
        return xstrdup(level_name(ranking->level));
    if (ranking->has_level)
        return xasprintf("%s:%s", level_name(ranking->level), names[ranking->by]);
    return xstrdup(names[ranking->by]);
}

static char *domain_words(const struct binding *binding)
{
    if (binding->domain_size > 0)
        return xasprintf("domains of %d", binding->domain_size);
    return xasprintf("%s domains", binding->domain_size == DOMAIN_AUTO ? "auto"
                                   : binding->domain_size == DOMAIN_THREADS
                                       ? "omp"
                                       : level_name(binding->level));
}

char *binding_words(const struct map_group *group)
{
    const struct binding *binding = &group->policy.binding;
    int width = group->binds_threads ? group->threads : group->policy.cpus_per_rank.value;
    const char *overload = binding->overload_allowed ? ":overload-allowed" : "";

    if (binding->to == BIND_TO_NONE)
        return xstrdup("none");
    if (binding->to == BIND_TO_SETS)
        return binding->sets ? xasprintf("user:%s", binding->sets) : xstrdup("rr");
    if (binding->to == BIND_TO_DOMAIN)
        return domain_words(binding);
    if (group->binds_to_gpus && !group->binding_required && !is_stated(&binding->origin))
        return xstrdup("gpu");
    if (width > 1)
        return xasprintf("%d %ss%s", width, level_name(binding->level), overload);
    return xasprintf("%s%s", level_name(binding->level), overload);
}

char *policy_words(const struct map_group *group)
{
    CLEANUP_FREE char *mapping = mapping_words(&group->policy.mapping);
    CLEANUP_FREE char *ranking = ranking_words(&group->policy.ranking);
    CLEANUP_FREE char *binding = binding_words(group);

    return xasprintf("mapped by %s, ranked by %s, bound to %s", mapping, ranking, binding);
}

char *group_words(const struct map_group *group)
{
    int first = group->first_program;

    return group->program_count == 1
               ? xasprintf("app %d", first)
               : xasprintf("apps %d-%d", first, first + group->program_count - 1);
}

char *shape_words(const struct topology *topology)
{
    static const char *const nouns[LEVEL_NODE] = {
        [LEVEL_HWTHREAD] = "hardware thread", [LEVEL_CORE] = "core",
        [LEVEL_L3CACHE] = "L3 cache",         [LEVEL_NUMA] = "NUMA domain",
        [LEVEL_PACKAGE] = "package",
    };
    CLEANUP(strv_clear) struct strv parts = {0};

    for (int level = LEVEL_PACKAGE; level >= 0; level--) {
        int count = topology->object_count[level];

        if (count > 0 && nouns[level])
            strv_take(&parts, xasprintf("%d %s%s", count, nouns[level], plural(count)));
    }
    return strv_join(&parts, ", ");
}

char *threads_words(const struct topology *topology, const struct ints *threads)
{
    CLEANUP(ints_clear) struct ints indexes = {0};

    for (int i = 0; i < threads->count; i++)
        *APPEND(indexes.items, indexes.count) = topology->os_index[threads->items[i]];
    ints_make_set(&indexes);
    return ranges_format(indexes.items, indexes.count);
}

char *job_words(const struct map *map, int job)
{
    int hosts = map->used_host_count;

    if (map->is_refused && map->wanted_count == 0)
        return xasprintf("Job %d: refused before any rank was placed", job);
    if (map->is_refused)
        return xasprintf("Job %d: refused, with %d of %d rank%s placed", job, map->rank_count,
                         map->wanted_count, plural(map->wanted_count));
    return xasprintf("Job %d: %d rank%s on %d host%s", job, map->rank_count,
                     plural(map->rank_count), hosts, plural(hosts));
}

char *usage_words(const struct map_host *host)
{
    struct text text;
    FILE *out = text_open(&text);

    fprintf(out, "%d rank%s", host->rank_count, plural(host->rank_count));
    if (host->slots_in_use > 0)
        fprintf(out, " and %d of other jobs", host->slots_in_use);
    fprintf(out, " on %d slot%s", host->slots, plural(host->slots));
    if (host->oversubscribed)
        fputs(", oversubscribed", out);
    return text_close(&text);
}

char *gpu_words(const struct map_rank *rank)
{
    CLEANUP_FREE char *list = ranges_format(rank->gpus.items, rank->gpus.count);

    return xasprintf("gpu%s %s%s%s", plural(rank->gpus.count), list, rank->card ? " near " : "",
                     rank->card ? rank->card : "");
}

char *devices_words(const struct devices *devices)
{
    struct text text;
    FILE *out = text_open(&text);
    int usable = devices_usable_gpus(devices);

    fprintf(out, "%d %s GPU%s", devices->gpu_count, gpu_vendor_name(devices->vendor),
            plural(devices->gpu_count));
    if (usable < devices->gpu_count)
        fprintf(out, ", of which %d may be used", usable);
    for (int i = 0; i < devices->card_count; i++)
        fprintf(out, "%s%s", i ? "," : "; network cards ", devices->cards[i].name);
    return text_close(&text);
}

bool allows_oversubscription(const struct map *map)
{
    const struct map_setting *stated = &map->groups[0].policy.oversubscribe;

    if (is_stated(&stated->origin))
        return stated->value;
    for (int i = 0; i < map->host_count; i++)
        if (map->hosts[i].selected && map->hosts[i].counted.elastic)
            return true;
    return false;
}
