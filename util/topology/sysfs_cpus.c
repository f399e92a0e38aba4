/* Reads this machine's CPUs from /sys with one file for each core, cache, NUMA domain and package.
 * hwloc reads five times as many, mostly for sizes that muster has no use for. The result is
 * what hwloc would give, and whatever is irregular is left to it. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/limits.h"
#include "util/topology/topology.h"

/* Clusters and dies are no level of muster's, but they decide the logical order too. */
enum {
    KIND_CLUSTER = LEVEL_COUNT,
    KIND_DIE,
    KIND_COUNT
};

struct object {
    int size;           /* in CPUs, allowed or not; 0 where there is no object */
    int lowest;         /* of those CPUs */
    int lowest_allowed; /* its place among the allowed ones */
};

struct cpu {
    struct object in[KIND_COUNT];
};

struct reading {
    const char *root;
    const struct ints *allowed;
    struct cpu *cpus; /* one for each that is allowed */
    bool is_irregular;
};

static int compare_numbers(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

static void add_object(struct reading *self, int kind, struct kernel_text list)
{
    CLEANUP(ints_clear) struct ints members = {0};
    struct error ignored;

    self->is_irregular |=
        strlen(list.text) == sizeof list.text - 1 ||
        (list.text[0] && ranges_parse(list.text, LIMIT_CPUS, &members, &ignored) < 0);
    for (int i = 0, first = -1; i < members.count; i++) {
        const int *found = bsearch(&members.items[i], self->allowed->items,
                                   (size_t)self->allowed->count, sizeof(int), compare_numbers);

        if (found == NULL)
            continue;
        int place = (int)(found - self->allowed->items);

        first = first < 0 ? place : first;
        self->is_irregular |= self->cpus[place].in[kind].size > 0;
        self->cpus[place].in[kind] = (struct object){members.count, members.items[0], first};
    }
}

/* One CPU of an object tells of all the others. */
static void read_objects(struct reading *self, int kind, const char *file)
{
    for (int i = 0; i < self->allowed->count && !self->is_irregular; i++)
        if (self->cpus[i].in[kind].size == 0)
            add_object(
                self, kind,
                file_read_kernel("%s/cpu/cpu%d/%s", self->root, self->allowed->items[i], file));
}

static struct kernel_text read_cache(const struct reading *self, int index, const char *file)
{
    return file_read_kernel("%s/cpu/cpu%d/cache/index%d/%s", self->root, self->allowed->items[0],
                            index, file);
}

/* On x86 all CPUs number their caches alike: two of the first level, then one of each further one.
 * A CPU may lack the last. */
static void read_caches(struct reading *self)
{
    self->is_irregular |= strcmp(read_cache(self, 0, "type").text, "Data") != 0 ||
                          strcmp(read_cache(self, 2, "level").text, "2") != 0 ||
                          !strchr("3", read_cache(self, 3, "level").text[0]);
    read_objects(self, LEVEL_L1CACHE, "cache/index0/shared_cpu_list");
    read_objects(self, LEVEL_L2CACHE, "cache/index2/shared_cpu_list");
    read_objects(self, LEVEL_L3CACHE, "cache/index3/shared_cpu_list");
}

static struct kernel_text read_topology(const struct reading *self, int cpu, const char *file)
{
    return file_read_kernel("%s/cpu/cpu%d/topology/%s", self->root, cpu, file);
}

/* Some AMD processors list two cores that share parts as one, and hwloc tells them by their ids. */
static void check_siblings(struct reading *self)
{
    CLEANUP(ints_clear) struct ints siblings = {0};

    if (self->cpus[0].in[LEVEL_CORE].size < 2)
        return;
    ranges_parse(read_topology(self, self->allowed->items[0], "core_cpus_list").text, LIMIT_CPUS,
                 &siblings, &(struct error){0});
    self->is_irregular |=
        siblings.count < 2 || strcmp(read_topology(self, siblings.items[0], "core_id").text,
                                     read_topology(self, siblings.items[1], "core_id").text) != 0;
}

static void read_domains(struct reading *self)
{
    CLEANUP(ints_clear) struct ints domains = {0};
    struct error ignored;

    ranges_parse(file_read_kernel("%s/node/online", self->root).text, LIMIT_CPUS, &domains,
                 &ignored);
    for (int i = 0; i < domains.count; i++)
        add_object(self, LEVEL_NUMA,
                   file_read_kernel("%s/node/node%d/cpulist", self->root, domains.items[i]));
}

static bool is_same(struct object one, struct object other)
{
    return one.size == other.size && one.lowest == other.lowest;
}

/* Whether the CPU has the objects that all must have, and each lies within the larger ones. */
static bool is_regular(const struct reading *self, const struct cpu *cpu)
{
    for (int inner = 0; inner < KIND_COUNT; inner++) {
        const struct cpu *fellow = &self->cpus[cpu->in[inner].lowest_allowed];

        for (int outer = 0; cpu->in[inner].size && outer < KIND_COUNT; outer++)
            if (MAX(cpu->in[outer].size, fellow->in[outer].size) >= cpu->in[inner].size &&
                !is_same(cpu->in[outer], fellow->in[outer]))
                return false;
    }
    return cpu->in[LEVEL_CORE].size && cpu->in[LEVEL_NUMA].size && cpu->in[LEVEL_PACKAGE].size &&
           cpu->in[LEVEL_NODE].size;
}

/* The lowest CPU in the largest object that holds `cpu` but not `other`. */
static int lowest_apart(const struct cpu *cpu, const struct cpu *other)
{
    int lowest = LIMIT_CPUS;

    for (int kind = 0; kind < KIND_COUNT; kind++)
        if (cpu->in[kind].size && !is_same(cpu->in[kind], other->in[kind]))
            lowest = MIN(lowest, cpu->in[kind].lowest);
    return lowest;
}

/* hwloc orders the children of each object by their lowest CPUs. */
static int compare_logically(const void *one, const void *other)
{
    return lowest_apart(one, other) - lowest_apart(other, one);
}

static struct topology *assemble(struct cpu *cpus, int count)
{
    struct topology *topology = xcalloc(1, sizeof *topology);

    qsort(cpus, (size_t)count, sizeof *cpus, compare_logically);
    for (int i = 0; i < count; i++) {
        for (int level = LEVEL_CORE; level < LEVEL_NODE; level++) {
            if (cpus[i].in[level].size == 0)
                continue;
            if (i > 0 && is_same(cpus[i].in[level], cpus[i - 1].in[level]))
                topology->objects[level][topology->object_count[level] - 1].count++;
            else
                topology_add_object(topology, level, (struct span){i, 1});
        }
        topology_add_thread(topology, cpus[i].in[LEVEL_HWTHREAD].lowest);
    }
    return topology;
}

struct topology *topology_from_sysfs(const char *root, const struct ints *allowed)
{
    if (allowed->count == 0)
        return NULL;
    CLEANUP_FREE struct cpu *cpus = xcalloc((size_t)allowed->count, sizeof *cpus);
    struct reading reading = {root, allowed, .cpus = cpus};

    for (int i = 0; i < allowed->count; i++)
        cpus[i].in[LEVEL_HWTHREAD] = (struct object){1, allowed->items[i], i};
    add_object(&reading, LEVEL_NODE, file_read_kernel("%s/cpu/online", root));
    read_caches(&reading);
    read_objects(&reading, LEVEL_CORE, "topology/core_cpus_list");
    check_siblings(&reading);
    read_objects(&reading, KIND_CLUSTER, "topology/cluster_cpus_list");
    read_objects(&reading, KIND_DIE, "topology/die_cpus_list");
    read_objects(&reading, LEVEL_PACKAGE, "topology/package_cpus_list");
    read_domains(&reading);
    for (int i = 0; i < allowed->count; i++)
        if (reading.is_irregular || !is_regular(&reading, &cpus[i]))
            return NULL;
    return assemble(cpus, allowed->count);
}
