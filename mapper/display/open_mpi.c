/* The displays whose layout is Open MPI's, because people and scripts know it. */
#include <ctype.h>
#include <stdint.h>

#include "mapper/display/display.h"
#include "mapper/display/picture.h"
#include "mapper/policy/objects.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"

#define SHORT_RULE "======================"

static void print_upper(FILE *out, const char *text)
{
    for (; *text; text++)
        fputc(toupper((unsigned char)*text), out);
}

static void print_devel_mapping(FILE *out, const struct map *map, const struct map_policy *policy)
{
    static const char *const names[] = {
        [MAP_BY_SLOT] = "BYSLOT",     [MAP_BY_NODE] = "BYNODE",    [MAP_BY_OBJECT] = "BY",
        [MAP_BY_PPR] = "PPR",         [MAP_BY_SEQ] = "SEQUENTIAL", [MAP_BY_RANKFILE] = "BYUSER",
        [MAP_BY_PE_LIST] = "PE-LIST",
    };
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

static void print_devel_binding(FILE *out, const struct map_group *group)
{
    const struct map_policy *policy = &group->policy;
    const struct binding *binding = &policy->binding;
    const struct mapping *mapping = &policy->mapping;
    CLEANUP_FREE char *list = ranges_format(mapping->pe_list.items, mapping->pe_list.count);

    fputs(" Binding policy: ", out);
    print_upper(out, binding->to == BIND_TO_NONE ? "none"
                     : binds_by_position(policy) ? "user"
                                                 : level_name(binding->level));
    fprintf(out, "%s%s  Cpu set: %s  PPR: ", binding->if_supported ? ":IF-SUPPORTED" : "",
            binding->overload_allowed ? ":OVERLOAD-ALLOWED" : "", *list ? list : "NULL");
    if (mapping->per_gpu)
        fprintf(out, "%d:gpu", mapping->per_gpu);
    else if (mapping->by == MAP_BY_PPR)
        fprintf(out, "%d:%s", mapping->per_object, level_name(mapping->level));
    else
        fputs("NULL", out);
    fprintf(out, "  Cpus-per-rank: %d\n",
            group->binds_threads              ? group->threads
            : policy->cpus_per_rank.value > 0 ? policy->cpus_per_rank.value
                                              : 1);
}

static void print_set(FILE *out, const struct picture *picture, const struct cpu_set *set,
                      const char *otherwise)
{
    if (set)
        picture_print(out, picture, set);
    else
        fputs(otherwise, out);
}

static void print_devel_host(FILE *out, const struct map *map, const struct map_host *host, int job)
{
    CLEANUP(picture_free) struct picture picture = picture_new(host->topology, 0, NULL);
    int in_use = host->slots_in_use + host->rank_count;

    fprintf(out, "\n Data for node: %s\n", host->name);
    fprintf(out, " \tDaemon: %d\tDaemon launched: True\n", host->daemon);
    fprintf(out, " \tNum slots: %d\tSlots in use: %d\tOversubscribed: %s\n", host->slots, in_use,
            host->oversubscribed ? "TRUE" : "FALSE");
    fprintf(out, " \tNum slots allocated: %d\tMax slots: %d\n", host->slots, host->counted.max);
    fprintf(out, " \tNum procs: %d\tNext node_rank: %d\n", in_use, in_use);
    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];
        CLEANUP_FREE char *gpus = rank->gpus.count ? gpu_words(rank) : NULL;

        fprintf(out, " \tData for proc: [%d,%d]\n", job, host->ranks[i]);
        fprintf(out, " \t\tLocal rank: %d\tNode rank: %d\tApp rank: %d\n", i,
                host->slots_in_use + i, rank->program_rank);
        fprintf(out, " \t\tState: INITIALIZED\tApp_context: %d\n \t\tLocale: ", rank->program);
        print_set(out, &picture, rank->locale, "NODE");
        fputs("\n \t\tBinding: ", out);
        print_set(out, &picture, rank->binding, "UNBOUND");
        fprintf(out, "%s%s\n", gpus ? "\n \t\tDevices: " : "", gpus ? gpus : "");
    }
}

static void print_devel_heading(FILE *out, const struct map *map, int job)
{
    int new_daemons = 0;

    for (int i = 0; i < map->host_count; i++)
        new_daemons += map->hosts[i].daemon_is_new;
    fprintf(out, " Data for JOB %d\n\n", job);
    for (const struct map_group *at = map->groups; at < map->groups + map->group_count; at++) {
        CLEANUP_FREE char *programs = group_words(at);

        if (map->group_count > 1)
            fprintf(out, " Policies of %s\n", programs);
        print_devel_mapping(out, map, &at->policy);
        print_devel_binding(out, at);
    }
    fprintf(out, " \tNum new daemons: %d\n \tNum nodes: %d\n", new_daemons, map->used_host_count);
}

bool display_devel_map(FILE *out, const struct map_view *view, int part)
{
    const struct map *map = view->map;

    if (part == 0)
        print_devel_heading(out, map, view->job);
    if (map->hosts[part].rank_count > 0)
        print_devel_host(out, map, &map->hosts[part], view->job);
    return part + 1 < map->host_count;
}

static bool is_asked_for(const struct map_view *view, const struct map_host *host)
{
    return view->hosts && view->hosts->count ? strv_has(view->hosts, host->name) : host->selected;
}

/* A host whose packages are unknown counts as one. */
static enum level package_level(const struct topology *topology)
{
    return topology->object_count[LEVEL_PACKAGE] ? LEVEL_PACKAGE : LEVEL_NODE;
}

/* Open MPI gives cores by their logical index, and hardware threads by their OS index. */
static char *list_cpus(const struct topology *topology, enum level unit, struct span threads)
{
    CLEANUP(ints_clear) struct ints cpus = {0};
    struct span within = objects_within(topology, unit, threads);

    for (int cpu = within.first; cpu < span_end(within); cpu++)
        *APPEND(cpus.items, cpus.count) = cpu;
    return unit == LEVEL_CORE ? ranges_format(cpus.items, cpus.count)
                              : threads_words(topology, &cpus);
}

static void print_packages(FILE *out, const struct map_host *host, bool is_xml)
{
    const struct topology *topology = host->topology;
    enum level level = package_level(topology);

    for (int i = 0; i < topology->object_count[level]; i++) {
        CLEANUP_FREE char *cpus = list_cpus(topology, host->cpu_unit, topology->objects[level][i]);

        fprintf(out, is_xml ? "            <package id=\"%d\" cpus=\"%s\"/>\n" : "PKG[%d]: %s\n", i,
                cpus);
    }
}

bool display_cpus(FILE *out, const struct map_view *view, int part)
{
    const struct map_host *host = &view->map->hosts[part];

    if (is_asked_for(view, host)) {
        fprintf(out, "\n" SHORT_RULE "   AVAILABLE PROCESSORS [node: %s]   " SHORT_RULE "\n\n",
                host->name);
        print_packages(out, host, false);
        fputs("\n" SHORT_RULE SHORT_RULE SHORT_RULE "====\n", out);
    }
    return part + 1 < view->map->host_count;
}

/* Prints the objects that start at a thread, each indented below those around it. */
static void print_objects_at(FILE *out, const struct topology *topology, int thread)
{
    static const char *const types[LEVEL_COUNT] = {"PU",      "Core",     "L1Cache", "L2Cache",
                                                   "L3Cache", "NUMANode", "Package", "Machine"};
    struct nesting nesting = nesting_of(topology, ~0U);
    int depth = 0;

    nesting.levels[nesting.count++] = LEVEL_CORE;
    nesting.levels[nesting.count++] = LEVEL_HWTHREAD;
    for (int i = -1; i < nesting.count; i++) {
        enum level level = i < 0 ? LEVEL_NODE : nesting.levels[i];
        struct span found = objects_within(topology, level, (struct span){thread, 1});

        if (found.count > 0 && topology->objects[level][found.first].first == thread) {
            CLEANUP_FREE char *cpus =
                list_cpus(topology, LEVEL_HWTHREAD, topology->objects[level][found.first]);

            fprintf(out, "%.*sType: %s L#%d  Cpuset: %s\n", depth, "\t\t\t\t\t\t\t\t", types[level],
                    found.first, cpus);
        }
        depth += found.count;
    }
}

bool display_topology(FILE *out, const struct map_view *view, int part)
{
    const struct map_host *host = &view->map->hosts[part];

    if (is_asked_for(view, host)) {
        fprintf(out, SHORT_RULE SHORT_RULE SHORT_RULE "\nTOPOLOGY FOR NODE %s\n", host->name);
        for (int thread = 0; thread < host->topology->thread_count; thread++)
            print_objects_at(out, host->topology, thread);
    }
    return part + 1 < view->map->host_count;
}

/* Prints the CPUs of the set that lie in one package, if there are any. */
static void print_xml_package(FILE *out, const struct topology *topology, enum level unit,
                              const struct cpu_set *set, int package)
{
    struct span cpus =
        objects_within(topology, unit, topology->objects[package_level(topology)][package]);
    const struct ints threads = {set->threads, set->count};
    bool is_open = false;

    for (int cpu = cpus.first; cpu < span_end(cpus); cpu++) {
        if (!ints_set_has(&threads, topology->objects[unit][cpu].first))
            continue;
        if (!is_open)
            fprintf(out, "                <package id=\"%d\">\n", package);
        is_open = true;
        if (unit == LEVEL_CORE)
            fprintf(out, "                    <core>%d</core>\n", cpu);
        else
            fprintf(out, "                    <hwt>%d</hwt>\n", topology->os_index[cpu]);
    }
    fputs(is_open ? "                </package>\n" : "", out);
}

static void print_xml_rank(FILE *out, const struct map *map, int number)
{
    const struct map_rank *rank = &map->ranks[number];
    const struct map_group *group = &map->groups[rank->group];
    const struct topology *topology = map->hosts[rank->host].topology;
    enum level unit = binds_by_position(&group->policy) ? LEVEL_HWTHREAD : group->cpu_unit;

    fprintf(out, "        <rank id=\"%d\" appid=\"%d\">\n            <binding>%s", number,
            rank->program, rank->binding ? "\n" : "");
    for (int i = 0; rank->binding && i < topology->object_count[package_level(topology)]; i++)
        print_xml_package(out, topology, unit, rank->binding, i);
    fprintf(out, "%s</binding>\n        </rank>\n", rank->binding ? "            " : "");
}

bool display_map_xml(FILE *out, const struct map_view *view, int part)
{
    const struct map_host *host = &view->map->hosts[part];
    bool is_last = part + 1 == view->map->host_count;

    fputs(part == 0 ? "<?xml version=\"1.0\" ?>\n<map>\n" : "", out);
    if (host->rank_count > 0) {
        fputs("    <host name=\"", out);
        print_escaped(out, host->name, SIZE_MAX);
        fprintf(out, "\" slots=\"%d\" max_slots=\"%d\">\n        <processors>\n", host->slots,
                host->counted.max);
        print_packages(out, host, true);
        fputs("        </processors>\n", out);
        for (int i = 0; i < host->rank_count; i++)
            print_xml_rank(out, view->map, host->ranks[i]);
        fputs("    </host>\n", out);
    }
    fputs(is_last ? "</map>\n" : "", out);
    return !is_last;
}

bool display_allocation_xml(FILE *out, const struct map_view *view, int part)
{
    const struct map_host *host = &view->map->hosts[part];
    bool is_last = part + 1 == view->map->host_count;

    fputs(part == 0 ? "<allocation>\n" : "", out);
    if (allocated_slots(view, host) >= 0) {
        fputs("\t<host name=\"", out);
        print_escaped(out, host->name, SIZE_MAX);
        fprintf(out, "\" slots=\"%d\" max_slots=\"%d\" slots_inuse=\"%d\"/>\n",
                allocated_slots(view, host), host->counted.max, host->slots_in_use);
    }
    fputs(is_last ? "</allocation>\n" : "", out);
    return !is_last;
}
