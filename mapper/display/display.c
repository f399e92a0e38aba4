/* The displays in muster's own layout that list hosts and ranks. */
#include "mapper/display/display.h"

#include <sys/param.h>

#include "mapper/display/picture.h"
#include "mapper/policy/objects.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"

/* Prints, for example, "  numa 0-1". */
static void print_objects(FILE *out, const struct topology *topology, enum level level,
                          const struct cpu_set *set)
{
    CLEANUP(ints_clear) struct ints objects = {0};

    for (int i = 0; i < set->count; i++) {
        struct span found = objects_within(topology, level, (struct span){set->threads[i], 1});

        if (found.count > 0)
            *APPEND(objects.items, objects.count) = found.first;
    }
    ints_make_set(&objects);
    CLEANUP_FREE char *list = ranges_format(objects.items, objects.count);

    if (objects.count > 0)
        fprintf(out, "  %s %s", level_name(level), list);
}

static void print_binding(FILE *out, const struct map_host *host, const struct picture *picture,
                          unsigned levels, const struct map_rank *rank)
{
    CLEANUP_FREE char *gpus = rank->gpus.count ? gpu_words(rank) : NULL;

    if (rank->binding) {
        picture_print(out, picture, rank->binding);
        fprintf(out, "  cpus %s", rank->binding->cpus);
    } else {
        fputs("UNBOUND", out);
    }
    for (int level = LEVEL_NUMA; rank->binding && level > LEVEL_CORE; level--)
        if (levels & 1U << level)
            print_objects(out, host->topology, level, rank->binding);
    fprintf(out, "%s%s\n", gpus ? "  " : "", gpus ? gpus : "");
}

static void print_host_heading(FILE *out, const struct map *map, const struct map_host *host)
{
    CLEANUP_FREE char *usage = usage_words(host);
    CLEANUP_FREE char *shape = map->is_refused ? shape_words(host->topology) : NULL;
    CLEANUP_FREE char *held = host->held.count ? threads_words(host->topology, &host->held) : NULL;

    fprintf(out, "  %s: %s", host->name, usage);
    if (shape)
        fprintf(out, "; it has %s", shape);
    if (held)
        fprintf(out, "; other jobs hold cpus %s (" HELD_MARK ")", held);
    fputc('\n', out);
}

static void print_host(FILE *out, const struct map *map, const struct map_host *host)
{
    unsigned levels = named_levels(map);
    CLEANUP(picture_free) struct picture picture = picture_new(host->topology, levels, &host->held);
    int rank_digits = snprintf(NULL, 0, "%d", map->rank_count - 1);
    int program_digits = snprintf(NULL, 0, "%d", map->program_count - 1);

    print_host_heading(out, map, host);
    if (host->rank_count == 0)
        fprintf(out, "    %s\n", picture.text);
    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];

        fprintf(out, "    rank %-*d  ", rank_digits, host->ranks[i]);
        if (map->program_count > 1)
            fprintf(out, "app %-*d  ", program_digits, rank->program);
        print_binding(out, host, &picture, levels, rank);
    }
}

static void print_heading(FILE *out, const struct map_view *view)
{
    const struct map *map = view->map;
    CLEANUP_FREE char *title = job_words(map, view->job);
    unsigned levels = named_levels(map);

    fputs(title, out);
    for (int i = 0; i < map->group_count; i++) {
        CLEANUP_FREE char *programs = group_words(&map->groups[i]);
        CLEANUP_FREE char *policy = policy_words(&map->groups[i]);

        if (map->group_count == 1)
            fprintf(out, ", %s", policy);
        else
            fprintf(out, "\n  %s: %s", programs, policy);
    }
    fputs(levels ? "\n  brackets: [package]" : "", out);
    for (int level = LEVEL_NUMA; level > LEVEL_CORE; level--)
        if (levels & 1U << level)
            fprintf(out, " %c%s%c", level_brackets(level)[0], level_name(level),
                    level_brackets(level)[1]);
    fputc('\n', out);
}

bool display_map(FILE *out, const struct map_view *view, int part)
{
    const struct map *map = view->map;
    const struct map_host *host = &map->hosts[part];

    if (part == 0)
        print_heading(out, view);
    if (host->rank_count > 0 || (map->is_refused && host->selected))
        print_host(out, map, host);
    return part + 1 < map->host_count;
}

int allocated_slots(const struct map_view *view, const struct map_host *host)
{
    if (view->parent)
        return host_slots_count(&host->counted, host->topology);
    return host->selected ? host->slots : -1;
}

bool display_allocation(FILE *out, const struct map_view *view, int part)
{
    const struct map *map = view->map;
    const struct map_host *host = &map->hosts[part];
    int total = 0;

    for (int i = 0; part == 0 && i < map->host_count; i++)
        total = slots_sum(total, MAX(0, allocated_slots(view, &map->hosts[i])));
    if (part == 0)
        fprintf(out, "Allocation of job %d: %d slot%s\n", view->job, total, plural(total));
    if (allocated_slots(view, host) >= 0)
        fprintf(out, "  %s: slots=%d max_slots=%d slots_inuse=%d\n", host->name,
                allocated_slots(view, host), host->counted.max, host->slots_in_use);
    return part + 1 < map->host_count;
}

bool display_bindings(FILE *out, const struct map_view *view, int part)
{
    const struct map_rank *rank = &view->map->ranks[part];
    const struct map_host *host = &view->map->hosts[rank->host];
    unsigned levels = named_levels(view->map);
    CLEANUP(picture_free) struct picture picture = picture_new(host->topology, levels, &host->held);

    fprintf(out, "Job %d rank %d on %s: ", view->job, part, host->name);
    print_binding(out, host, &picture, levels, rank);
    return part + 1 < view->map->rank_count;
}
