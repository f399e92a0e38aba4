/* Bindings that go by a rank's place among those of its host: Hydra's lists of CPU sets, and the
 * domains of Intel's launcher. As under those launchers, they may make ranks share CPUs. */
#include <sys/param.h>

#include "mapper/policy/objects.h"
#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

/* Hydra's rr goes round the CPUs in the order of their OS indexes. */
static int thread_in_turn(const struct topology *topology, int turn)
{
    CLEANUP_FREE int *sorted =
        xmemdup(topology->os_index, (size_t)topology->thread_count * sizeof(int));

    ints_make_set(&(struct ints){sorted, topology->thread_count});
    return thread_of_cpu(topology, sorted[turn % topology->thread_count]);
}

static int bind_to_set(const struct map_job *job, struct cpu_layout *layout, const char *list,
                       struct map_rank *rank, struct error *err)
{
    CLEANUP(ints_clear) struct ints cpus = {0};

    ranges_parse(list, LIMIT_CPUS, &cpus, err);
    for (int i = 0; i < cpus.count; i++) {
        int thread = thread_of_cpu(layout->topology, cpus.items[i]);

        if (thread < 0)
            return fail(err, "%s names CPU %d, which %s does not offer; --display topo lists them",
                        job->policy.binding.origin.text, cpus.items[i],
                        job->map->hosts[rank->host].name);
        layout->chosen[thread] = true;
    }
    rank->binding = rank->claim = layout_take_chosen(layout);
    return 0;
}

/* A list that a program inherits counts the ranks of the programs before it too. */
int bind_to_sets(struct map_job *job, struct error *err)
{
    const struct map_policy *own = job->request->programs[job->group->first_program].policy;
    const char *list = job->policy.binding.sets;
    CLEANUP_FREE int *counts = xcalloc((size_t)job->map->host_count, sizeof(int));
    CLEANUP(strv_clear) struct strv sets = {0};
    int status = list ? binding_sets_parse(list, job->assigned, &sets, err) : 0;

    for (int i = job->first_rank; status == 0 && i < job->assigned; i++) {
        struct map_rank *rank = &job->map->ranks[i];
        const struct target *target = &job->targets[rank->host];
        struct cpu_layout *layout = layout_for(job, target->host->topology, LEVEL_HWTHREAD);
        int turn = counts[rank->host]++ + (own && own->binding.to ? 0 : target->earlier);

        if (list == NULL)
            rank->binding = rank->claim =
                layout_object_set(layout, LEVEL_HWTHREAD, thread_in_turn(layout->topology, turn));
        else if (turn < sets.count)
            status = bind_to_set(job, layout, sets.items[turn], rank, err);
        else
            rank->unbound = UNBOUND_NO_SET;
    }
    return status;
}

/* A rank's place among `count` ranks. */
struct turn {
    int index, count;
};

/* Divides the ranks among `parts` in order, the earlier parts taking the remainder. Returns the
 * rank's part, and makes `turn` its place within that. */
static int divide(struct turn *turn, int parts)
{
    int each = turn->count / parts, larger = turn->count % parts;
    int in_larger = larger * (each + 1);

    if (turn->index < in_larger) {
        int part = turn->index / (each + 1);

        *turn = (struct turn){turn->index % (each + 1), each + 1};
        return part;
    }
    int past = turn->index - in_larger;

    *turn = (struct turn){past % each, each};
    return larger + past / each;
}

/* An equal share, which follows the host's objects from the packages down. */
static struct span auto_domain(const struct topology *topology, struct turn turn)
{
    struct span threads = topology->objects[LEVEL_NODE][0];

    for (int level = LEVEL_PACKAGE; level >= 0 && turn.count > 1; level--) {
        struct span within = objects_within(topology, level, threads);
        const struct span *objects = topology->objects[level];

        if (within.count < 2)
            continue;
        if (within.count <= turn.count) {
            threads = objects[within.first + divide(&turn, within.count)];
            continue;
        }
        int each = within.count / turn.count, first = within.first + turn.index * each;

        return (struct span){objects[first].first,
                             span_end(objects[first + each - 1]) - objects[first].first};
    }
    return threads;
}

/* The objects of `level`, or with a `size` runs of so many hardware threads. */
struct domains {
    enum level level;
    int size;
};

static int domain_count(const struct topology *topology, struct domains domains,
                        struct span threads)
{
    return domains.size ? threads.count / domains.size
                        : objects_within(topology, domains.level, threads).count;
}

static struct span domain_at(const struct topology *topology, struct domains domains,
                             struct span threads, int index)
{
    if (domains.size)
        return (struct span){threads.first + index * domains.size, domains.size};
    struct span objects = objects_within(topology, domains.level, threads);

    return topology->objects[domains.level][objects.first + index % objects.count];
}

/* Ranks that leave domains unused are spread over the NUMA domains if that comes out even, or else
 * over the packages. Otherwise they go round the host. */
static struct span sized_domain(const struct topology *topology, struct domains domains,
                                struct turn turn)
{
    struct span host = topology->objects[LEVEL_NODE][0];

    for (int level = LEVEL_NUMA; level < LEVEL_NODE; level++) {
        int parts = topology->object_count[level];
        struct turn inner = turn;

        if (parts < 2 || (level == LEVEL_NUMA && turn.count % parts) ||
            turn.count >= domain_count(topology, domains, host))
            continue;
        struct span part = topology->objects[level][divide(&inner, parts)];

        if (howmany(turn.count, parts) <= domain_count(topology, domains, part))
            return domain_at(topology, domains, part, inner.index);
    }
    if (domains.size) /* the last domain may wrap round the end of the host */
        return (struct span){(int)((long long)turn.index * domains.size % host.count),
                             MIN(domains.size, host.count)};
    return domain_at(topology, domains, host, turn.index);
}

static void bind_to_domain(struct map_job *job, struct map_rank *rank)
{
    const struct map_group *group = &job->map->groups[rank->group];
    const struct binding *binding = &group->policy.binding;
    const struct map_host *host = &job->map->hosts[rank->host];
    struct cpu_layout *layout = layout_for(job, host->topology, LEVEL_HWTHREAD);
    struct turn turn = {rank->local_rank, host->rank_count};
    int size = binding->domain_size;

    if (size == DOMAIN_THREADS)
        size = group->threads ? group->threads : DOMAIN_AUTO;
    if (host->topology->object_count[binding->level] == 0) {
        rank->unbound = UNBOUND_NO_LEVEL;
        return;
    }
    struct span threads =
        size == DOMAIN_AUTO
            ? auto_domain(host->topology, turn)
            : sized_domain(host->topology, (struct domains){binding->level, size}, turn);

    for (int i = threads.first; i < span_end(threads); i++)
        layout->chosen[i % layout->cpu_count] = true;
    rank->binding = rank->claim = layout_take_chosen(layout);
}

void bind_to_domains(struct map_job *job)
{
    struct map *map = job->map;

    for (int i = 0; i < map->rank_count; i++)
        if (map->groups[map->ranks[i].group].policy.binding.to == BIND_TO_DOMAIN)
            bind_to_domain(job, &map->ranks[i]);
}
