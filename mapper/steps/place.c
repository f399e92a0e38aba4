/* Within a host: the object that a rank is mapped to, and the CPUs that it is bound to.
 * Spans here are of the job's CPUs, unless they are called threads. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/policy/objects.h"
#include "mapper/policy/rankfile.h"
#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

/* The most that `load`, which may be NULL, has on any hardware thread of the CPU. */
static int load_on(const struct target *target, const int *load, int cpu)
{
    struct span threads = target->layout->topology->objects[target->layout->unit][cpu];
    int most = 0;

    for (int i = threads.first; load && i < span_end(threads); i++)
        most = MAX(most, load[i]);
    return most;
}

int held_load(const struct target *target, int cpu)
{
    return load_on(target, target->host->load, cpu) + load_on(target, target->claims, cpu);
}

static int running_load(const struct target *target, int cpu)
{
    const struct topology *topology = target->layout->topology;
    struct span threads = topology->objects[target->layout->unit][cpu];
    bool taken = false;

    for (int i = threads.first; target->taken_cpus && i < span_end(threads); i++)
        taken |= ints_set_has(target->taken_cpus, topology->os_index[i]);
    return MAX(held_load(target, cpu), taken);
}

static bool has_running_ranks(const struct target *target)
{
    return target->host->load || target->claims || target->taken_cpus;
}

/* Made on first use, so that a small job on a large pool stays cheap. */
int *target_load(struct target *target)
{
    if (target->load == NULL) {
        target->load = xcalloc((size_t)target->layout->cpu_count, sizeof(int));
        for (int cpu = 0; cpu < target->layout->cpu_count; cpu++)
            target->load[cpu] = running_load(target, cpu);
    }
    return target->load;
}

static void borrow_load(struct target *target, struct target *owner)
{
    target->load = target_load(owner);
    target->borrows_load = true;
    for (int cpu = 0; cpu < target->layout->cpu_count; cpu++)
        target->load[cpu] = MAX(target->load[cpu], running_load(target, cpu));
}

void avoid_other_ranks(struct map_job *job)
{
    struct table machines = {0};

    if (job->group->is_chosen || job->policy.binding.to == BIND_TO_NONE ||
        job->group->binds_to_gpus)
        return;
    job->group->binds_if_free = job->policy.binding.level == job->unit;
    for (int i = 0; i < job->usable_count; i++) {
        struct target *target = job->usable[i];
        const struct pool_host *host = target->host;
        struct target *first = host->machine ? table_get(&machines, host->machine) : NULL;

        free(target->load); /* counting the ranks may have made it */
        target->load = NULL;
        if (host->taken_cpus && host->taken_cpus->count)
            target->taken_cpus = host->taken_cpus;
        if (first && first->layout == target->layout)
            borrow_load(target, first);
        else if (host->machine)
            table_put(&machines, host->machine, target);
    }
    table_clear(&machines, NULL);
}

/* Counts no further than `enough`. */
static int count_free(const int *load, struct span cpus, int floor, int enough)
{
    int count = 0;

    for (int cpu = cpus.first; cpu < span_end(cpus) && count < enough; cpu++)
        count += load[cpu] <= floor;
    return count;
}

static bool has_free(const int *load, struct span cpus, int floor, long long wanted)
{
    return wanted <= cpus.count && count_free(load, cpus, floor, (int)wanted) == wanted;
}

static bool is_bound(const struct map_job *job, const struct target *target)
{
    const struct binding *binding = &job->policy.binding;

    return !job->group->binds_to_gpus && binding->to == BIND_TO_OBJECT &&
           object_count(target, binding->level) > 0;
}

/* Whether ranks take their CPUs a package at a time: PE=n with no object to map to. */
static bool keeps_to_packages(const struct map_job *job, const struct target *target)
{
    return job->width > 1 && target->level == LEVEL_NODE && job->policy.mapping.by != MAP_BY_OBJECT;
}

/* Whether a rank has more threads than its object has CPUs, and so takes CPUs outside it. */
static bool outgrows_object(const struct map_job *job, const struct target *target, int object)
{
    return job->group->binds_threads &&
           job->width > target->layout->cpus[target->level][object].count;
}

/* How many ranks fit on the CPUs without load, each within one object. `load` is NULL for an idle
 * host. */
static int ranks_fitting(const struct map_job *job, const struct target *target, enum level level,
                         const int *load)
{
    int ranks = 0;

    for (int i = 0; i < object_count(target, level); i++) {
        struct span cpus = target->layout->cpus[level][i];

        ranks += (load ? count_free(load, cpus, 0, cpus.count) : cpus.count) / job->width;
    }
    return ranks;
}

int target_idle_capacity(const struct map_job *job, const struct target *target)
{
    int running = usable_cpus(target->host->topology, job->unit == LEVEL_HWTHREAD) / job->width;
    int fitting = ranks_fitting(job, target, target->level, NULL);

    return MIN(fitting, MAX(1, running));
}

/* An unbound rank claims no CPU, but it uses at least one. */
int target_thread_capacity(const struct map_job *job, const struct target *target)
{
    int cpus = usable_cpus(target->host->topology, job->unit == LEVEL_HWTHREAD), held = 0;
    int in_objects = job->width > 1 ? ranks_fitting(job, target, target->level, NULL) : 0;

    for (int cpu = 0; has_running_ranks(target) && cpu < target->layout->cpu_count; cpu++)
        held += held_load(target, cpu) > 0;
    int left = MAX(0, cpus - MAX(held, target->host->slots_in_use + target->threads));

    return MIN(left / job->group->threads, in_objects > 0 ? in_objects : LIMIT_RANKS);
}

/* Running ranks with PE=n use more CPUs than slots. If there are any, the free CPUs limit the host,
 * and not its free slots. */
static int capacity_beside_pe_ranks(const struct map_job *job, struct target *target)
{
    int taken = 0;

    for (int cpu = 0; target->host->load && cpu < target->layout->cpu_count; cpu++)
        taken += load_on(target, target->host->load, cpu) > 0;
    if (taken <= target->host->slots_in_use)
        return LIMIT_RANKS;
    return ranks_fitting(job, target, LEVEL_NODE, target_load(target));
}

int target_capacity(const struct map_job *job, struct target *target, bool relaxed)
{
    const struct ints *list = &job->policy.mapping.pe_list;
    int free_entries = 0;

    if (!is_bound(job, target))
        return LIMIT_RANKS;
    if (!job->group->is_chosen)
        return relaxed ? LIMIT_RANKS : capacity_beside_pe_ranks(job, target);
    if (job->policy.binding.overload_allowed || (relaxed && job->policy.binding.is_hydras))
        return ranks_fitting(job, target, target->level, NULL) > 0 ? LIMIT_RANKS : 0;
    const int *load = target_load(target);
    for (int i = 0; i < list->count; i++)
        free_entries += load[list->items[i]] == 0;
    if (list->count > 0)
        return free_entries / job->width;
    if (!relaxed && keeps_to_packages(job, target) &&
        ranks_fitting(job, target, LEVEL_PACKAGE, NULL))
        return ranks_fitting(job, target, LEVEL_PACKAGE, load);
    return ranks_fitting(job, target, outgrows_object(job, target, 0) ? LEVEL_NODE : target->level,
                         load);
}

/* The first object from `start` on, and round again, that has enough free CPUs; or -1. */
static int find_free(const struct map_job *job, struct target *target, enum level level, int start)
{
    int count = object_count(target, level);

    for (int i = 0; i < count; i++) {
        int object = (start + i) % count;

        if (has_free(target_load(target), target->layout->cpus[level][object], target->floor,
                     job->width))
            return object;
    }
    return -1;
}

/* ppr gives each object its ranks in a row. It passes over one that running ranks hold, as long as
 * the objects after it are enough. */
static int next_in_pattern(const struct map_job *job, struct target *target)
{
    int each = job->policy.mapping.per_object, count = object_count(target, target->level);
    int done = target->placed - target->pending - target->pattern_start;

    if (done > 0 && done % each == 0)
        target->cursor++;
    while (done % each == 0 && has_running_ranks(target) &&
           (long long)(count - target->cursor - 1) * each >= target->pending &&
           !has_free(target_load(target), target->layout->cpus[target->level][target->cursor], 0,
                     (long long)MIN(each, target->pending) * job->width))
        target->cursor++;
    return target->cursor % count;
}

static int next_object(const struct map_job *job, struct target *target)
{
    int object = target->cursor % object_count(target, target->level);

    if (job->policy.mapping.by == MAP_BY_PPR && target->level != LEVEL_NODE)
        return next_in_pattern(job, target);
    if (is_bound(job, target) && (target->level != LEVEL_NODE || job->width > 1) &&
        !outgrows_object(job, target, object)) {
        int found = find_free(job, target, target->level, object);

        /* Every CPU is taken, so all become free again. */
        while (found < 0 && ranks_fitting(job, target, target->level, NULL) > 0) {
            target->floor++;
            found = find_free(job, target, target->level, object);
        }
        object = MAX(found, 0);
    }
    target->cursor = object + 1;
    return object;
}

/* The first of the least loaded CPUs that are not chosen yet, or -1. With a list, `range` is of
 * its entries. */
static int least_loaded(struct target *target, struct span range, const int *list)
{
    const int *load = target_load(target);
    int best = -1;

    for (int i = range.first; i < span_end(range) && (best < 0 || load[best] > 0); i++) {
        int cpu = list ? list[i] : i;

        if (!target->layout->chosen[cpu] && (best < 0 || load[cpu] < load[best]))
            best = cpu;
    }
    return best;
}

/* Adds a rank to a CPU's load. Returns whether the CPU was free or may be overloaded. */
static bool claim(const struct map_job *job, struct target *target, int cpu)
{
    return target_load(target)[cpu]++ == 0 || job->policy.binding.overload_allowed ||
           job->policy.binding.is_hydras;
}

static bool bind_to_cpus(const struct map_job *job, struct target *target, struct map_rank *rank,
                         struct span range, const int *list)
{
    bool allowed = true;
    int cpu = -1;

    for (int i = 0; i < job->width && allowed; i++) {
        cpu = least_loaded(target, range, list);
        allowed = cpu >= 0 && claim(job, target, cpu);
        if (allowed && job->width > 1)
            target->layout->chosen[cpu] = true;
    }
    if (job->width > 1)
        rank->claim = layout_take_chosen(target->layout);
    else if (allowed)
        rank->claim = layout_object_set(target->layout, job->unit, cpu);
    rank->binding = rank->claim;
    return allowed;
}

static bool bind_to_list(const struct map_job *job, struct target *target, struct map_rank *rank)
{
    const struct mapping *mapping = &job->policy.mapping;
    const struct ints *list = &mapping->pe_list;

    if (!bind_to_cpus(job, target, rank, (struct span){0, list->count}, list->items))
        return false;
    if (mapping->ordered || job->width > 1)
        return true;
    for (int i = 0; i < list->count; i++)
        target->layout->chosen[list->items[i]] = true;
    rank->binding = layout_take_chosen(target->layout);
    return true;
}

/* Of the objects to bind to, the least used among those with a free CPU; the first on a tie. */
static int least_used(struct target *target, enum level level, struct span objects)
{
    const int *load = target_load(target);
    long long best_used = 1;
    int best = -1, best_least = INT_MAX;

    for (int object = objects.first; object < span_end(objects) && best_used > 0; object++) {
        struct span cpus = target->layout->cpus[level][object];
        long long used = 0;
        int least = INT_MAX;

        for (int cpu = cpus.first; cpu < span_end(cpus); cpu++) {
            used += load[cpu];
            least = MIN(least, load[cpu]);
        }
        if (least < best_least || (least == best_least && used < best_used)) {
            best = object;
            best_least = least;
            best_used = used;
        }
    }
    return best;
}

/* A default binding leaves out the CPUs that running ranks have claimed. */
static const struct cpu_set *object_binding(const struct map_job *job, struct target *target,
                                            enum level level, int object)
{
    struct span cpus = target->layout->cpus[level][object];

    if (job->group->is_chosen || !has_running_ranks(target) || cpus.count == 1)
        return layout_object_set(target->layout, level, object);
    for (int cpu = cpus.first; cpu < span_end(cpus); cpu++)
        target->layout->chosen[cpu] = running_load(target, cpu) == 0;
    return layout_take_chosen(target->layout);
}

static bool bind_to_object(const struct map_job *job, struct target *target, struct map_rank *rank,
                           int mapped)
{
    const struct cpu_layout *layout = target->layout;
    enum level level = job->policy.binding.level;
    struct span threads = layout->topology->objects[target->level][mapped];
    int object = least_used(target, level, objects_within(layout->topology, level, threads));

    if (object < 0)
        return false;
    struct span inner = layout->cpus[target->level][mapped], cpus = layout->cpus[level][object];
    /* A rank that is bound to a larger object than it was mapped to still claims its CPU in the
     * mapped one, if one is free. */
    if (inner.count < cpus.count && has_free(target->load, inner, target->floor, 1))
        cpus = inner;
    if (!bind_to_cpus(job, target, rank, cpus, NULL))
        return false;
    rank->binding = object_binding(job, target, level, object);
    return true;
}

static bool bind_rank(const struct map_job *job, struct target *target, struct map_rank *rank,
                      int object)
{
    if (job->policy.mapping.by == MAP_BY_PE_LIST)
        return bind_to_list(job, target, rank);
    if (job->width == 1)
        return bind_to_object(job, target, rank, object);
    bool outgrows = outgrows_object(job, target, object);
    struct span cpus = outgrows ? target->layout->cpus[LEVEL_NODE][0]
                                : target->layout->cpus[target->level][object];
    int package =
        outgrows || keeps_to_packages(job, target) ? find_free(job, target, LEVEL_PACKAGE, 0) : -1;

    return bind_to_cpus(job, target, rank,
                        package >= 0 ? target->layout->cpus[LEVEL_PACKAGE][package] : cpus, NULL);
}

static int bind_to_line(const struct map_job *job, struct target *target, int index,
                        struct error *err)
{
    const struct mapping *mapping = &job->policy.mapping;
    int line = index - job->first_line;
    const char *text = mapping->cpus.items[line];
    struct map_rank *rank = &job->map->ranks[index];
    struct cpu_layout *layout = target->layout;

    if (*text == '\0') {
        rank->unbound = UNBOUND_NO_SET;
        return 0;
    }
    if (rankfile_cpus(text, layout->topology, job->unit, layout->chosen, err) < 0)
        return fail(err, "%s: rank %d has slot=%s, but on %s %s", mapping->file, line, text,
                    target->host->name, err->text);
    for (int cpu = 0; cpu < layout->cpu_count; cpu++)
        if (layout->chosen[cpu] && !claim(job, target, cpu))
            return fail(err,
                        "%s: rank %d would share %s %d of %s; change its slot=, or add "
                        "--bind-to :overload-allowed",
                        mapping->file, line, level_name(job->unit), cpu, target->host->name);
    rank->binding = rank->claim = layout_take_chosen(layout);
    return 0;
}

int place_rank(struct map_job *job, int index, struct error *err)
{
    struct map_rank *rank = &job->map->ranks[index];
    struct target *target = &job->targets[rank->host];
    int object = next_object(job, target);

    target->pending--;
    if (target->level != LEVEL_NODE)
        rank->locale = layout_object_set(target->layout, target->level, object);
    if (job->group->binds_to_gpus || binds_by_position(&job->policy))
        return 0;
    if (job->policy.binding.to == BIND_TO_NONE)
        target->unbound = UNBOUND_ASKED;
    else if (!is_bound(job, target))
        target->unbound = UNBOUND_NO_LEVEL;
    if (target->unbound != UNBOUND_NOT)
        return 0;
    if (job->policy.mapping.by == MAP_BY_RANKFILE)
        return bind_to_line(job, target, index, err);
    if (!bind_rank(job, target, rank, object)) {
        if (job->group->is_chosen)
            return refuse_binding(job, target, err);
        target->unbound = UNBOUND_NO_FREE_CPU;
        return 0;
    }
    if (job->policy.mapping.by == MAP_BY_OBJECT && target->level == LEVEL_NODE)
        rank->locale = rank->claim;
    return 0;
}
