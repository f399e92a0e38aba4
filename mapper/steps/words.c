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

char *binding_words(const struct map *map)
{
    const struct binding *binding = &map->policy.binding;
    int width = map->policy.cpus_per_rank.value;
    const char *overload = binding->overload_allowed ? ":overload-allowed" : "";

    if (binding->to == BIND_TO_NONE)
        return xstrdup("none");
    if (map->binds_to_gpus && !map->binding_required && !is_stated(&binding->origin))
        return xstrdup("gpu");
    if (width > 1)
        return xasprintf("%d %ss%s", width, level_name(binding->level), overload);
    return xasprintf("%s%s", level_name(binding->level), overload);
}

char *policy_words(const struct map *map)
{
    CLEANUP_FREE char *mapping = mapping_words(&map->policy.mapping);
    CLEANUP_FREE char *ranking = ranking_words(&map->policy.ranking);
    CLEANUP_FREE char *binding = binding_words(map);

    return xasprintf("mapped by %s, ranked by %s, bound to %s", mapping, ranking, binding);
}

int used_host_count(const struct map *map)
{
    int count = 0;

    for (int i = 0; i < map->host_count; i++)
        count += map->hosts[i].rank_count > 0;
    return count;
}

char *job_words(const struct map *map, int job)
{
    int hosts = used_host_count(map);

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
    int withheld = 0;

    for (int i = 0; i < devices->gpu_count; i++)
        withheld += devices->gpus[i].is_withheld;
    fprintf(out, "%d %s GPU%s", devices->gpu_count, gpu_vendor_name(devices->vendor),
            plural(devices->gpu_count));
    if (withheld)
        fprintf(out, ", of which %d may be used", devices->gpu_count - withheld);
    for (int i = 0; i < devices->card_count; i++)
        fprintf(out, "%s%s", i ? "," : "; network cards ", devices->cards[i].name);
    return text_close(&text);
}

bool allows_oversubscription(const struct map *map)
{
    if (is_stated(&map->policy.oversubscribe.origin))
        return map->policy.oversubscribe.value;
    for (int i = 0; i < map->host_count; i++)
        if (map->hosts[i].selected && map->hosts[i].counted.elastic)
            return true;
    return false;
}
