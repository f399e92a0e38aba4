/* Within a host: the object that a rank is mapped to, and the CPUs that it is bound to.
 * Spans here are of the job's CPUs, unless they are called threads. */
#include <limits.h>
#include <sys/param.h>

#include "mapper/policy/objects.h"
#include "mapper/policy/rankfile.h"
#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

static int living_load(const struct site *site, int cpu)
{
    struct span threads = site->shape->topology->objects[site->shape->unit][cpu];
    int load = 0;

    for (int i = threads.first; site->host->load && i < span_end(threads); i++)
        load = MAX(load, site->host->load[i]);
    return load;
}

/* Made on first use, so that a small job on a large pool stays cheap. */
static int *site_load(struct site *site)
{
    if (site->load == NULL) {
        site->load = xcalloc((size_t)site->shape->cpu_count, sizeof(int));
        for (int cpu = 0; cpu < site->shape->cpu_count; cpu++)
            site->load[cpu] = living_load(site, cpu);
    }
    return site->load;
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

static int object_count(const struct site *site, enum level level)
{
    return site->shape->topology->object_count[level];
}

static bool is_bound(const struct job *job, const struct site *site)
{
    const struct binding *binding = &job->policy->binding;

    return binding->to == BIND_TO_OBJECT && object_count(site, binding->level) > 0;
}

/* Whether ranks take their CPUs a package at a time: PE=n with no object to map to. */
static bool keeps_to_packages(const struct job *job, const struct site *site)
{
    return job->width > 1 && site->level == LEVEL_NODE && job->policy->mapping.by != MAP_BY_OBJECT;
}

/* The ranks that fit on the CPUs with no load, each within one object. NULL is an idle host. */
static int ranks_fitting(const struct job *job, const struct site *site, enum level level,
                         const int *load)
{
    int ranks = 0;

    for (int i = 0; i < object_count(site, level); i++) {
        struct span cpus = site->shape->cpus[level][i];

        ranks += (load ? count_free(load, cpus, 0, cpus.count) : cpus.count) / job->width;
    }
    return ranks;
}

int site_idle_capacity(const struct job *job, const struct site *site)
{
    int running = usable_cpus(site->host->topology, job->unit == LEVEL_HWTHREAD) / job->width;
    int fitting = ranks_fitting(job, site, site->level, NULL);

    return MIN(fitting, MAX(1, running));
}

/* Living ranks with several CPUs each leave slots free that have no CPU to go with them. */
static int capacity_beside_wide_ranks(const struct job *job, struct site *site)
{
    int taken = 0;

    for (int cpu = 0; site->host->load && cpu < site->shape->cpu_count; cpu++)
        taken += living_load(site, cpu) > 0;
    if (taken <= site->host->slots_in_use)
        return LIMIT_RANKS;
    return ranks_fitting(job, site, LEVEL_NODE, site_load(site));
}

int site_capacity(const struct job *job, struct site *site, bool at_a_pinch)
{
    const struct ints *list = &job->policy->mapping.pe_list;
    int free_entries = 0;

    if (!is_bound(job, site))
        return LIMIT_RANKS;
    if (!job->asked)
        return at_a_pinch ? LIMIT_RANKS : capacity_beside_wide_ranks(job, site);
    if (job->policy->binding.overload_allowed)
        return ranks_fitting(job, site, site->level, NULL) > 0 ? LIMIT_RANKS : 0;
    const int *load = site_load(site);
    for (int i = 0; i < list->count; i++)
        free_entries += load[list->items[i]] == 0;
    if (list->count > 0)
        return free_entries / job->width;
    if (!at_a_pinch && keeps_to_packages(job, site) &&
        ranks_fitting(job, site, LEVEL_PACKAGE, NULL))
        return ranks_fitting(job, site, LEVEL_PACKAGE, load);
    return ranks_fitting(job, site, site->level, load);
}

/* The first object from `start` on, and round again, that has enough free CPUs; or -1. */
static int find_free(const struct job *job, struct site *site, enum level level, int start)
{
    int count = object_count(site, level);

    for (int i = 0; i < count; i++) {
        int object = (start + i) % count;

        if (has_free(site_load(site), site->shape->cpus[level][object], site->floor, job->width))
            return object;
    }
    return -1;
}

/* ppr gives each object its ranks in a row. It passes over one that living ranks hold, as long as
 * the objects after it are enough. */
static int next_in_pattern(const struct job *job, struct site *site)
{
    int each = job->policy->mapping.per_object, count = object_count(site, site->level);
    int done = site->placed - site->pending;

    if (done > 0 && done % each == 0)
        site->cursor++;
    while (done % each == 0 && site->host->load &&
           (long long)(count - site->cursor - 1) * each >= site->pending &&
           !has_free(site_load(site), site->shape->cpus[site->level][site->cursor], 0,
                     (long long)MIN(each, site->pending) * job->width))
        site->cursor++;
    return site->cursor % count;
}

static int next_object(const struct job *job, struct site *site)
{
    int object = site->cursor % object_count(site, site->level);

    if (job->policy->mapping.by == MAP_BY_PPR && site->level != LEVEL_NODE)
        return next_in_pattern(job, site);
    if (is_bound(job, site) && (site->level != LEVEL_NODE || job->width > 1)) {
        int found = find_free(job, site, site->level, object);

        /* Every CPU is taken, so all become free again. */
        while (found < 0 && ranks_fitting(job, site, site->level, NULL) > 0) {
            site->floor++;
            found = find_free(job, site, site->level, object);
        }
        object = MAX(found, 0);
    }
    site->cursor = object + 1;
    return object;
}

/* The first of the least loaded CPUs that are not chosen yet, or -1. With a list, `range` is of
 * its entries. */
static int least_loaded(struct site *site, struct span range, const int *list)
{
    const int *load = site_load(site);
    int best = -1;

    for (int i = range.first; i < span_end(range) && (best < 0 || load[best] > 0); i++) {
        int cpu = list ? list[i] : i;

        if (!site->shape->chosen[cpu] && (best < 0 || load[cpu] < load[best]))
            best = cpu;
    }
    return best;
}

/* Uses up a CPU, and says whether the rank may have it. */
static bool claim(const struct job *job, struct site *site, int cpu)
{
    return site_load(site)[cpu]++ == 0 || job->policy->binding.overload_allowed;
}

static bool bind_to_cpus(const struct job *job, struct site *site, struct map_rank *rank,
                         struct span range, const int *list)
{
    bool allowed = true;
    int cpu = -1;

    for (int i = 0; i < job->width && allowed; i++) {
        cpu = least_loaded(site, range, list);
        allowed = cpu >= 0 && claim(job, site, cpu);
        if (allowed && job->width > 1)
            site->shape->chosen[cpu] = true;
    }
    if (job->width > 1)
        rank->claim = shape_take_chosen(site->shape);
    else if (allowed)
        rank->claim = shape_object_set(site->shape, job->unit, cpu);
    rank->binding = rank->claim;
    return allowed;
}

static bool bind_to_list(const struct job *job, struct site *site, struct map_rank *rank)
{
    const struct mapping *mapping = &job->policy->mapping;
    const struct ints *list = &mapping->pe_list;

    if (!bind_to_cpus(job, site, rank, (struct span){0, list->count}, list->items))
        return false;
    if (mapping->ordered || job->width > 1)
        return true;
    for (int i = 0; i < list->count; i++)
        site->shape->chosen[list->items[i]] = true;
    rank->binding = shape_take_chosen(site->shape);
    return true;
}

/* Of the objects to bind to, the least used among those with a free CPU; the first on a tie. */
static int least_used(struct site *site, enum level level, struct span objects)
{
    const int *load = site_load(site);
    long long best_used = 1;
    int best = -1, best_least = INT_MAX;

    for (int object = objects.first; object < span_end(objects) && best_used > 0; object++) {
        struct span cpus = site->shape->cpus[level][object];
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

/* A default binding leaves out the CPUs that living ranks have claimed. */
static const struct cpu_set *object_binding(const struct job *job, struct site *site,
                                            enum level level, int object)
{
    struct span cpus = site->shape->cpus[level][object];

    if (job->asked || site->host->load == NULL || cpus.count == 1)
        return shape_object_set(site->shape, level, object);
    for (int cpu = cpus.first; cpu < span_end(cpus); cpu++)
        site->shape->chosen[cpu] = living_load(site, cpu) == 0;
    return shape_take_chosen(site->shape);
}

static bool bind_to_object(const struct job *job, struct site *site, struct map_rank *rank,
                           int mapped)
{
    const struct shape *shape = site->shape;
    enum level level = job->policy->binding.level;
    struct span threads = shape->topology->objects[site->level][mapped];
    int object = least_used(site, level, objects_within(shape->topology, level, threads));

    if (object < 0)
        return false;
    struct span inner = shape->cpus[site->level][mapped], cpus = shape->cpus[level][object];
    /* Bound above its object, a rank still takes its CPU from that object if it can. */
    if (inner.count < cpus.count && has_free(site->load, inner, site->floor, 1))
        cpus = inner;
    if (!bind_to_cpus(job, site, rank, cpus, NULL))
        return false;
    rank->binding = object_binding(job, site, level, object);
    return true;
}

static bool bind_rank(const struct job *job, struct site *site, struct map_rank *rank, int object)
{
    if (job->policy->mapping.by == MAP_BY_PE_LIST)
        return bind_to_list(job, site, rank);
    if (job->width == 1)
        return bind_to_object(job, site, rank, object);
    int package = keeps_to_packages(job, site) ? find_free(job, site, LEVEL_PACKAGE, 0) : -1;
    return bind_to_cpus(job, site, rank,
                        package >= 0 ? site->shape->cpus[LEVEL_PACKAGE][package]
                                     : site->shape->cpus[site->level][object],
                        NULL);
}

static int bind_to_line(const struct job *job, struct site *site, int index, struct error *err)
{
    const struct mapping *mapping = &job->policy->mapping;
    const char *text = mapping->cpus.items[index];
    struct map_rank *rank = &job->map->ranks[index];
    struct shape *shape = site->shape;

    if (*text == '\0')
        return 0;
    if (rankfile_cpus(text, shape->topology, job->unit, shape->chosen, err) < 0)
        return fail(err, "%s: rank %d has slot=%s, but on %s %s", mapping->file, index, text,
                    site->host->name, err->text);
    for (int cpu = 0; cpu < shape->cpu_count; cpu++)
        if (shape->chosen[cpu] && !claim(job, site, cpu))
            return fail(err,
                        "%s: rank %d would share %s %d of %s; change its slot=, or add "
                        "--bind-to :overload-allowed",
                        mapping->file, index, level_name(job->unit), cpu, site->host->name);
    rank->binding = rank->claim = shape_take_chosen(shape);
    return 0;
}

int place_rank(struct job *job, int index, struct error *err)
{
    struct map_rank *rank = &job->map->ranks[index];
    struct site *site = &job->sites[rank->host];
    int object = next_object(job, site);

    site->pending--;
    if (site->level != LEVEL_NODE)
        rank->locale = shape_object_set(site->shape, site->level, object);
    if (job->policy->binding.to == BIND_TO_NONE)
        site->unbound = UNBOUND_ASKED;
    else if (!is_bound(job, site))
        site->unbound = UNBOUND_NO_LEVEL;
    if (site->unbound != UNBOUND_NOT)
        return 0;
    if (job->policy->mapping.by == MAP_BY_RANKFILE)
        return bind_to_line(job, site, index, err);
    if (!bind_rank(job, site, rank, object)) {
        site->unbound = UNBOUND_NO_FREE_CPU;
        return job->asked ? refuse_binding(job, site, err) : 0;
    }
    if (job->policy->mapping.by == MAP_BY_OBJECT && site->level == LEVEL_NODE)
        rank->locale = rank->claim;
    return 0;
}
