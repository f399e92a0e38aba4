/* The displays that list hosts and ranks. */
#include "mapper/display/display.h"

#include <ctype.h>
#include <stdlib.h>

#include "mapper/policy/objects.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"

/* A host's CPUs as "[BB/BB][../..]": packages, cores and hardware threads. It is drawn once for
 * the host, and each set is marked on it and wiped again. */
struct picture {
    char *text;
    int *column; /* of each thread */
};

static struct picture picture_new(const struct topology *topology)
{
    struct picture picture = {xcalloc((size_t)topology->thread_count * 3 + 1, 1),
                              xcalloc((size_t)topology->thread_count, sizeof(int))};
    int length = 0;

    for (int core = 0; core < topology->object_count[LEVEL_CORE]; core++) {
        struct span threads = topology->objects[LEVEL_CORE][core];

        if (core > 0 && package_of_core(topology, core) == package_of_core(topology, core - 1))
            picture.text[length - 1] = '/';
        else
            picture.text[length++] = '[';
        for (int thread = threads.first; thread < span_end(threads); thread++) {
            picture.column[thread] = length;
            picture.text[length++] = '.';
        }
        picture.text[length++] = ']';
    }
    return picture;
}

static void picture_mark(const struct picture *picture, const struct cpu_set *set, char mark)
{
    for (int i = 0; set && i < set->count; i++)
        picture->text[picture->column[set->threads[i]]] = mark;
}

static void picture_print(FILE *out, const struct picture *picture, const struct cpu_set *set,
                          const char *otherwise)
{
    picture_mark(picture, set, 'B');
    fputs(set ? picture->text : otherwise, out);
    picture_mark(picture, set, '.');
}

static void picture_free(struct picture *picture)
{
    free(picture->text);
    free(picture->column);
}

static void print_gpus(FILE *out, const char *before, const struct map_rank *rank)
{
    CLEANUP_FREE char *words = rank->gpus.count ? gpu_words(rank) : NULL;

    if (words)
        fprintf(out, "%s%s", before, words);
}

static void print_binding(FILE *out, const struct picture *picture, const struct map_rank *rank)
{
    const struct cpu_set *binding = rank->binding;

    picture_print(out, picture, binding, "UNBOUND");
    if (binding)
        fprintf(out, "  cpus %s", binding->cpus);
    print_gpus(out, "  ", rank);
    fputc('\n', out);
}

static void print_host(FILE *out, const struct map *map, const struct map_host *host)
{
    struct picture picture = picture_new(host->topology);
    CLEANUP_FREE char *usage = usage_words(host);
    int rank_digits = snprintf(NULL, 0, "%d", map->rank_count - 1);
    int program_digits = snprintf(NULL, 0, "%d", map->program_count - 1);

    fprintf(out, "  %s: %s\n", host->name, usage);
    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];

        fprintf(out, "    rank %-*d  ", rank_digits, host->ranks[i]);
        if (map->program_count > 1)
            fprintf(out, "app %-*d  ", program_digits, rank->program);
        print_binding(out, &picture, rank);
    }
    picture_free(&picture);
}

bool display_map(FILE *out, const struct map *map, int job, int part)
{
    if (part == 0) {
        CLEANUP_FREE char *title = job_words(map, job), *policy = policy_words(map);

        fprintf(out, "%s, %s\n", title, policy);
    }
    if (map->hosts[part].rank_count > 0)
        print_host(out, map, &map->hosts[part]);
    return part + 1 < map->host_count;
}

bool display_allocation(FILE *out, const struct map *map, int job, int part)
{
    const struct map_host *host = &map->hosts[part];

    if (part == 0)
        fprintf(out, "Allocation of job %d: %d slot%s\n", job, map->total_slots,
                plural(map->total_slots));
    if (host->selected)
        fprintf(out, "  %s: slots=%d max_slots=%d slots_inuse=%d\n", host->name, host->slots,
                host->counted.max, host->slots_in_use);
    return part + 1 < map->host_count;
}

bool display_bindings(FILE *out, const struct map *map, int job, int part)
{
    const struct map_rank *rank = &map->ranks[part];
    const struct map_host *host = &map->hosts[rank->host];
    struct picture picture = picture_new(host->topology);

    fprintf(out, "Job %d rank %d on %s: ", job, part, host->name);
    print_binding(out, &picture, rank);
    picture_free(&picture);
    return part + 1 < map->rank_count;
}

static void print_upper(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc(toupper((unsigned char)*text), out);
}

static void print_devel_mapping(FILE *out, const struct map *map)
{
    static const char *const names[] = {
        [MAP_BY_SLOT] = "BYSLOT",     [MAP_BY_NODE] = "BYNODE",    [MAP_BY_OBJECT] = "BY",
        [MAP_BY_PPR] = "PPR",         [MAP_BY_SEQ] = "SEQUENTIAL", [MAP_BY_RANKFILE] = "BYUSER",
        [MAP_BY_PE_LIST] = "PE-LIST",
    };
    const struct map_policy *policy = &map->policy;
    CLEANUP_FREE char *ranking = ranking_words(&policy->ranking);

    fprintf(out, " Mapping policy: %s", names[policy->mapping.by]);
    if (policy->mapping.by == MAP_BY_OBJECT)
        print_upper(out, level_name(policy->mapping.level));
    fprintf(out, ":%s%sOVERSUBSCRIBE%s%s  Ranking policy: ",
            policy->no_local.value ? "NO_USE_LOCAL," : "", allows_oversubscription(map) ? "" : "NO",
            policy->mapping.span ? ",SPAN" : "", policy->mapping.ordered ? ",ORDERED" : "");
    print_upper(out, ranking);
    fputc('\n', out);
}

static void print_devel_binding(FILE *out, const struct map_policy *policy)
{
    const struct binding *binding = &policy->binding;
    const struct mapping *mapping = &policy->mapping;
    CLEANUP_FREE char *list = ranges_format(mapping->pe_list.items, mapping->pe_list.count);

    fputs(" Binding policy: ", out);
    print_upper(out, binding->to == BIND_TO_NONE ? "none" : level_name(binding->level));
    fprintf(out, "%s%s  Cpu set: %s  PPR: ", binding->if_supported ? ":IF-SUPPORTED" : "",
            binding->overload_allowed ? ":OVERLOAD-ALLOWED" : "", *list ? list : "NULL");
    if (mapping->per_gpu)
        fprintf(out, "%d:gpu", mapping->per_gpu);
    else if (mapping->by == MAP_BY_PPR)
        fprintf(out, "%d:%s", mapping->per_object, level_name(mapping->level));
    else
        fputs("NULL", out);
    fprintf(out, "  Cpus-per-rank: %d\n",
            policy->cpus_per_rank.value > 0 ? policy->cpus_per_rank.value : 1);
}

static void print_devel_host(FILE *out, const struct map *map, const struct map_host *host, int job)
{
    struct picture picture = picture_new(host->topology);
    int in_use = host->slots_in_use + host->rank_count;

    fprintf(out, "\n Data for node: %s\n", host->name);
    fprintf(out, " \tDaemon: %d\tDaemon launched: True\n", host->daemon);
    fprintf(out, " \tNum slots: %d\tSlots in use: %d\tOversubscribed: %s\n", host->slots, in_use,
            host->oversubscribed ? "TRUE" : "FALSE");
    fprintf(out, " \tNum slots allocated: %d\tMax slots: %d\n", host->slots, host->counted.max);
    fprintf(out, " \tNum procs: %d\tNext node_rank: %d\n", in_use, in_use);
    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];

        fprintf(out, " \tData for proc: [%d,%d]\n", job, host->ranks[i]);
        fprintf(out, " \t\tLocal rank: %d\tNode rank: %d\tApp rank: %d\n", i,
                host->slots_in_use + i, rank->program_rank);
        fprintf(out, " \t\tState: INITIALIZED\tApp_context: %d\n \t\tLocale: ", rank->program);
        picture_print(out, &picture, rank->locale, "NODE");
        fputs("\n \t\tBinding: ", out);
        picture_print(out, &picture, rank->binding, "UNBOUND");
        print_gpus(out, "\n \t\tDevices: ", rank);
        fputc('\n', out);
    }
    picture_free(&picture);
}

static void print_devel_heading(FILE *out, const struct map *map, int job)
{
    int new_daemons = 0;

    for (int i = 0; i < map->host_count; i++)
        new_daemons += map->hosts[i].daemon_is_new;
    fprintf(out, " Data for JOB %d\n\n", job);
    print_devel_mapping(out, map);
    print_devel_binding(out, &map->policy);
    fprintf(out, " \tNum new daemons: %d\n \tNum nodes: %d\n", new_daemons, used_host_count(map));
}

bool display_devel_map(FILE *out, const struct map *map, int job, int part)
{
    if (part == 0)
        print_devel_heading(out, map, job);
    if (map->hosts[part].rank_count > 0)
        print_devel_host(out, map, &map->hosts[part], job);
    return part + 1 < map->host_count;
}
