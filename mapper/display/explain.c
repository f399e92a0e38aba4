/* --explain: where each policy came from, and each host's slots and binding. */
#include <stdlib.h>

#include "mapper/display/display.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"

/* Frees `value`. `why` is the reason for a default, and NULL for a choice made at `origin`. */
static void print_choice(FILE *out, const char *name, char *value, const struct origin *origin,
                         const char *why)
{
    fprintf(out, "  %-17s %-12s %s%s\n", name, value, why ? "default: " : "from ",
            why ? why : origin->text);
    free(value);
}

/* With no `why`, a setting that holds its default is not worth a line. */
static void print_setting(FILE *out, const char *name, const char *value,
                          const struct map_setting *setting, const char *why)
{
    if (is_stated(&setting->origin) || why)
        print_choice(out, name, xstrdup(value), &setting->origin,
                     is_stated(&setting->origin) ? NULL : why);
}

static void print_count(FILE *out, const char *name, const struct map_setting *setting)
{
    if (is_stated(&setting->origin))
        print_choice(out, name, xasprintf("%d", setting->value), &setting->origin, NULL);
}

static void print_oversubscription(FILE *out, const struct map *map)
{
    const struct map_setting *setting = &map->policy.oversubscribe;
    const char *why = NULL;

    for (int i = 0; i < map->host_count; i++)
        if (map->hosts[i].selected && map->hosts[i].counted.elastic)
            why = map->hosts[i].counted.wraps ? "ranks wrap round a Hydra host list"
                                              : "no host was named, so there is no limit to keep";
    print_setting(out, "oversubscription", allows_oversubscription(map) ? "allowed" : "refused",
                  setting, why ? why : "the hosts' slots are the limit");
}

static void print_policy(FILE *out, const struct map *map)
{
    const struct map_policy *policy = &map->policy;
    bool threads = map->cpu_unit == LEVEL_HWTHREAD;

    print_choice(out, "ranks", xasprintf("%d", map->rank_count), &(struct origin){"-n"},
                 map->why_count);
    print_choice(out, "mapping", mapping_words(&policy->mapping), &policy->mapping.origin,
                 map->why_mapping);
    print_choice(out, "ranking", ranking_words(&policy->ranking), &policy->ranking.origin,
                 map->why_ranking);
    print_choice(out, "binding", binding_words(map), &policy->binding.origin, map->why_binding);
    if (threads == (policy->hwthread_cpus.value != 0))
        print_setting(out, "a CPU is", level_name(map->cpu_unit), &policy->hwthread_cpus,
                      "a core's hardware threads go together");
    else
        print_choice(out, "a CPU is", xstrdup(level_name(map->cpu_unit)), NULL,
                     "it follows the mapping or binding");
    print_count(out, "CPUs per rank", &policy->cpus_per_rank);
    print_count(out, "GPUs per rank", &policy->gpus_per_rank);
    print_count(out, "ranks per turn", &policy->per_host);
    print_setting(out, "this host", "left out", &policy->no_local, NULL);
    print_oversubscription(out, map);
}

static void print_unbound(FILE *out, const struct map *map, const struct map_host *host)
{
    int ranks = host->slots_in_use + host->rank_count;
    int cpus = usable_cpus(host->topology, map->cpu_unit == LEVEL_HWTHREAD);
    const char *level = level_name(map->policy.binding.level);

    switch (host->unbound) {
    case UNBOUND_NOT:
        break;
    case UNBOUND_ASKED:
        fprintf(out, "    unbound: %s says none\n", map->policy.binding.origin.text);
        break;
    case UNBOUND_OVER_SLOTS:
        fprintf(out, "    unbound: more ranks (%d) than slots (%d)\n", ranks, host->slots);
        break;
    case UNBOUND_OVER_CPUS:
        fprintf(out, "    unbound: more ranks (%d) than CPUs (%d)\n", ranks, cpus);
        break;
    case UNBOUND_NO_FREE_CPU:
        fprintf(out, "    unbound: a binding to %s would make two ranks share a CPU\n", level);
        break;
    case UNBOUND_NO_LEVEL:
        fprintf(out, "    unbound: it has no %s to bind to\n", level);
        break;
    }
}

static void print_gpus(FILE *out, const struct map *map, const struct map_host *host)
{
    char *words = devices_words(&host->devices);

    fprintf(out, "    %s; %d %s free\n", words, host->free_gpus,
            host->free_gpus == 1 ? "was" : "were");
    free(words);
    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];
        const struct device *gpu = &host->devices.gpus[rank->gpus.items[0]];

        words = gpu_words(rank);
        fprintf(out, "      rank %d: %s; at %s, beside cpus %s\n", host->ranks[i], words,
                gpu->bus[0] ? gpu->bus : gpu->name, gpu->cpus[0] ? gpu->cpus : "unknown");
        free(words);
    }
}

static void print_host(FILE *out, const struct map *map, const struct map_host *host)
{
    CLEANUP_FREE char *usage = usage_words(host),
                      *count = host_slots_describe(&host->counted, host->topology);

    fprintf(out, "  %s: %s\n    slots: %s", host->name, usage, count);
    if (host->slots < host_slots_count(&host->counted, host->topology))
        fprintf(out, ", cut to %d by this job's host list", host->slots);
    fputc('\n', out);
    if (host->devices.gpu_count)
        print_gpus(out, map, host);
    if (host->rank_count > 0 && host->taken_cpus)
        fprintf(out, "    other runs are bound to cpus %s\n", host->taken_cpus);
    if (host->rank_count > 0)
        print_unbound(out, map, host);
    if (host->rank_count > 0 && host->yield)
        fprintf(out, "    its ranks are told to yield when idle, as they outnumber its %s\n",
                host->oversubscribed && !host->counted.wraps ? "slots" : "CPUs");
}

bool display_explain(FILE *out, const struct map *map, int job, int part)
{
    if (part == 0) {
        CLEANUP_FREE char *title = job_words(map, job);

        fprintf(out, "%s\n", title);
        print_policy(out, map);
    }
    if (map->hosts[part].selected)
        print_host(out, map, &map->hosts[part]);
    return part + 1 < map->host_count;
}
