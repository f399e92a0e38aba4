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
    const struct map_setting *setting = &map->groups[0].policy.oversubscribe;
    const char *why = NULL;

    for (int i = 0; i < map->host_count; i++)
        if (map->hosts[i].selected && map->hosts[i].counted.elastic)
            why = map->hosts[i].counted.wraps ? "ranks wrap round a Hydra host list"
                                              : "no host was named, so there is no limit to keep";
    print_setting(out, "oversubscription", allows_oversubscription(map) ? "allowed" : "refused",
                  setting, why ? why : "the hosts' slots are the limit");
}

static void print_threads(FILE *out, const struct map_group *group)
{
    const struct map_setting *option = &group->policy.threads_per_rank;
    const char *winner = group->policy.cpus_per_rank.value ? group->policy.cpus_per_rank.origin.text
                         : is_stated(&group->policy.binding.origin)
                             ? group->policy.binding.origin.text
                             : group->policy.mapping.origin.text;

    if (group->threads < 2 && option->value == 0)
        return;
    fprintf(out, "  %-17s %-12d from %s", "threads per rank", group->threads,
            option->value == group->threads ? option->origin.text : "OMP_NUM_THREADS");
    if (!group->binds_threads)
        fprintf(out, ", but %s decides the binding", winner);
    fputc('\n', out);
}

static void print_policy(FILE *out, const struct map_group *group)
{
    const struct map_policy *policy = &group->policy;
    bool threads = group->cpu_unit == LEVEL_HWTHREAD;

    print_choice(out, "mapping", mapping_words(&policy->mapping), &policy->mapping.origin,
                 group->why_mapping);
    print_choice(out, "ranking", ranking_words(&policy->ranking), &policy->ranking.origin,
                 group->why_ranking);
    print_choice(out, "binding", binding_words(group), &policy->binding.origin, group->why_binding);
    if (threads == (policy->hwthread_cpus.value != 0))
        print_setting(out, "a CPU is", level_name(group->cpu_unit), &policy->hwthread_cpus,
                      "a core's hardware threads go together");
    else
        print_choice(out, "a CPU is", xstrdup(level_name(group->cpu_unit)), NULL,
                     "it follows the mapping or binding");
    print_count(out, "CPUs per rank", &policy->cpus_per_rank);
    print_threads(out, group);
    print_count(out, "GPUs per rank", &policy->gpus_per_rank);
    print_count(out, "ranks per turn", &policy->per_host);
    print_setting(out, "this host", "left out", &policy->no_local, NULL);
}

static void print_origin(FILE *out, const struct map_view *view)
{
    const struct map *map = view->map;
    struct origin count = {"-n"};

    if (view->parent) {
        fprintf(out, "  %-17s %s\n", "spawned by", view->parent);
        set_origin(&count,
                   view->is_soft ? "info key soft: the most that fit" : "the spawn's maxprocs");
    }
    for (int i = 0; i < view->programs.count; i++)
        fprintf(out, "  %-17s %-12s with %s%s\n", "program", view->programs.items[i],
                view->keys.items[i][0] ? "the info keys " : "no info key for its place",
                view->keys.items[i]);
    if (map->wanted_count > 0)
        print_choice(out, "ranks", xasprintf("%d", map->wanted_count), &count, map->why_count);
}

static void print_heading(FILE *out, const struct map_view *view)
{
    const struct map *map = view->map;
    CLEANUP_FREE char *title = job_words(map, view->job);

    fprintf(out, "%s\n", title);
    print_origin(out, view);
    if (map->group_count > 1)
        print_oversubscription(out, map);
    for (int i = 0; i < map->group_count; i++) {
        CLEANUP_FREE char *programs = group_words(&map->groups[i]);

        if (map->group_count > 1)
            fprintf(out, " for %s:\n", programs);
        print_policy(out, &map->groups[i]);
    }
    if (map->group_count == 1)
        print_oversubscription(out, map);
}

static void print_unbound(FILE *out, const struct map *map, const struct map_rank *rank)
{
    const struct map_host *host = &map->hosts[rank->host];
    const struct map_group *group = &map->groups[rank->group];
    const struct binding *binding = &group->policy.binding;
    CLEANUP_FREE char *programs = group_words(group);
    int ranks = host->slots_in_use + host->rank_count;
    int cpus = usable_cpus(host->topology, host->cpu_unit == LEVEL_HWTHREAD);

    fprintf(out, "    %s%sunbound: ", map->group_count > 1 ? programs : "",
            map->group_count > 1 ? " " : "");
    if (rank->unbound == UNBOUND_ASKED)
        fprintf(out, "%s says none\n", binding->origin.text);
    else if (rank->unbound == UNBOUND_OVER_SLOTS)
        fprintf(out, "more ranks (%d) than slots (%d)\n", ranks, host->slots);
    else if (rank->unbound == UNBOUND_OVER_CPUS)
        fprintf(out, "more ranks (%d) than CPUs (%d)\n", ranks, cpus);
    else if (rank->unbound == UNBOUND_NO_LEVEL)
        fprintf(out, "it has no %s to bind to\n", level_name(binding->level));
    else if (rank->unbound == UNBOUND_NO_SET)
        fputs("the list gives some ranks no CPUs\n", out);
    else if (group->binds_threads)
        fprintf(out, "%d threads a rank do not fit on the free CPUs (it has %d)\n", group->threads,
                cpus);
    else
        fprintf(out, "a binding to %s would make two ranks share a CPU\n",
                level_name(binding->level));
}

/* Gives one reason for each group. */
static void print_unbound_groups(FILE *out, const struct map *map, const struct map_host *host)
{
    for (int i = 0, told = -1; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];

        if (rank->unbound != UNBOUND_NOT && rank->group != told) {
            print_unbound(out, map, rank);
            told = rank->group;
        }
    }
}

static void print_gpus(FILE *out, const struct map *map, const struct map_host *host)
{
    char *words = devices_words(&host->devices);

    fprintf(out, "    %s; %d %s free\n", words, host->free_gpus,
            host->free_gpus == 1 ? "was" : "were");
    free(words);
    if (host->taken_gpus)
        fprintf(out, "    other runs hold gpus %s\n", host->taken_gpus);
    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];

        if (rank->gpus.count == 0)
            continue;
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
    print_unbound_groups(out, map, host);
    if (host->rank_count > 0 && host->yield)
        fprintf(out, "    its ranks are told to yield when idle, as they outnumber its %s\n",
                host->slots_in_use + host->rank_count > host->slots && !host->counted.wraps
                    ? "slots"
                    : "CPUs");
}

bool display_explain(FILE *out, const struct map_view *view, int part)
{
    const struct map *map = view->map;

    if (part == 0)
        print_heading(out, view);
    if (map->hosts[part].selected)
        print_host(out, map, &map->hosts[part]);
    return part + 1 < map->host_count;
}
