/* GPUs: how many ranks they let a host take, which each rank gets, and the CPUs beside them. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "mapper/policy/objects.h"
#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

static int gpus_each(const struct map_job *job)
{
    return MAX(1, job->policy.gpus_per_rank.value);
}

static bool is_taken(const struct pool_host *host, int gpu)
{
    return host->taken_gpus && ints_set_has(host->taken_gpus, gpu);
}

static bool is_free(const struct pool_host *host, int gpu)
{
    return !host->devices->gpus[gpu].is_withheld && !(host->gpu_load && host->gpu_load[gpu]);
}

static int usable_gpus(const struct pool_host *host)
{
    return host->devices ? devices_usable_gpus(host->devices) : 0;
}

static void list_free_gpus(const struct pool_host *host, struct ints *gpus)
{
    for (int taken = 0; host->devices && taken < 2; taken++)
        for (int i = 0; i < host->devices->gpu_count; i++)
            if (is_free(host, i) && is_taken(host, i) == taken)
                *APPEND(gpus->items, gpus->count) = i;
}

static void drop_dealt(struct gpu_deal *deal)
{
    int dealt = MIN(deal->left.count, howmany(deal->ranks, deal->per_gpu) * deal->each);

    deal->left.count -= dealt;
    for (int i = 0; i < deal->left.count; i++)
        deal->left.items[i] = deal->left.items[dealt + i];
}

static void begin_deal(const struct map_job *job, struct target *target)
{
    struct gpu_deal *deal = &target->gpus;
    int each = gpus_each(job), per_gpu = MAX(1, job->policy.mapping.per_gpu);
    bool is_shared = job->policy.mapping.shares_gpus;

    if (deal->each == each && deal->per_gpu == per_gpu && deal->is_shared == is_shared)
        return;
    if (deal->each == 0) {
        list_free_gpus(target->host, &deal->left);
        map_host_of(job, target)->free_gpus = deal->left.count;
    } else {
        drop_dealt(deal);
    }
    *deal = (struct gpu_deal){deal->left, each, per_gpu, is_shared, 0};
}

/* How many more ranks the first `gpus` GPUs of the deal serve. */
static int usual_ranks(const struct gpu_deal *deal, int gpus)
{
    return MAX(0,
               (int)MIN((long long)(gpus / deal->each) * deal->per_gpu, LIMIT_RANKS) - deal->ranks);
}

static int most_ranks(const struct gpu_deal *deal)
{
    return deal->is_shared && deal->left.count ? LIMIT_RANKS : usual_ranks(deal, deal->left.count);
}

/* If a list or ppr fixes each rank's host, the limits are not lowered: assign_gpus() refuses a host
 * with too few GPUs. */
void limit_to_gpus(const struct map_job *job, struct target *target, bool has_stated_slots)
{
    begin_deal(job, target);
    int usual = target->placed + usual_ranks(&target->gpus, target->gpus.left.count),
        most = target->placed + most_ranks(&target->gpus);

    if (!has_stated_slots) {
        target->room = MAX(target->room, usual);
        target->most = MAX(target->most, usual);
    }
    if (job->policy.per_host.value == 0)
        target->by_default =
            has_stated_slots && !job->wraps ? MIN(target->by_default, usual) : usual;
    if (job->wraps || job->policy.mapping.by == MAP_BY_PPR || maps_by_lines(&job->policy))
        return;
    target->preferred = MIN(target->preferred, usual);
    target->room = MIN(target->room, most);
    target->most = MIN(target->most, most);
}

int gpu_capacity(const struct target *target)
{
    const struct gpu_deal *deal = &target->gpus;
    int untaken = 0;

    while (untaken < deal->left.count && !is_taken(target->host, deal->left.items[untaken]))
        untaken++;
    if (untaken == deal->left.count)
        return LIMIT_RANKS;
    return MAX(0, usual_ranks(deal, untaken) - (target->placed - target->earlier));
}

/* Refuses the ranks for lack of GPUs, and says if some are in use or on different hosts. */
static int refuse_count(const struct map_job *job, int ranks, const char *owner, int gpus, int free,
                        struct error *err)
{
    int per_gpu = MAX(1, job->policy.mapping.per_gpu);
    long long needed =
        job->policy.mapping.shares_gpus ? 1 : howmany((long long)ranks * gpus_each(job), per_gpu);

    error_set(err, "%d rank%s need%s %lld GPU%s; %s %d GPU%s", ranks, plural(ranks),
              ranks == 1 ? "s" : "", needed, plural(needed), owner, gpus, plural(gpus));
    if (free < gpus)
        error_set(err, "%s, of which %d %s free", err->text, free, free == 1 ? "is" : "are");
    if (needed <= free)
        error_set(err, "%s, but a rank's must be on one host", err->text);
    return fail(err, "%s; %s", err->text,
                gpus ? "lower -n, or share them with --map-by ppr:N:gpu"
                     : "--check shows what each has");
}

int check_gpu_count(const struct map_job *job, int rank_count, struct error *err)
{
    long long room = 0;
    int gpus = 0, free = 0;

    for (int i = 0; i < job->usable_count; i++) {
        const struct gpu_deal *deal = &job->usable[i]->gpus;

        gpus += usable_gpus(job->usable[i]->host);
        free += MAX(0, deal->left.count - deal->ranks / deal->per_gpu * deal->each);
        room += most_ranks(deal);
    }
    return rank_count <= room ? 0
                              : refuse_count(job, rank_count, "the hosts have", gpus, free, err);
}

/* The CPUs that are local to the device, or all CPUs if none of those may be used. */
static struct ints cpus_beside(const struct cpu_layout *layout, const struct device *device)
{
    const struct topology *topology = layout->topology;
    const struct span *threads = topology->objects[layout->unit];
    struct ints near = {0}, cpus = {0};
    struct error ignored;

    ranges_parse(device->cpus, LIMIT_CPUS, &near, &ignored);
    ints_make_set(&near);
    for (int any = 0; any < 2 && cpus.count == 0; any++)
        for (int cpu = 0; cpu < layout->cpu_count; cpu++)
            if (any || ints_set_has(&near, topology->os_index[threads[cpu].first]))
                *APPEND(cpus.items, cpus.count) = cpu;
    free(near.items);
    return cpus;
}

/* Part `index` of `count` equal ones; never empty. */
static struct span part_of(struct span whole, int index, int count)
{
    int first = (int)((long long)whole.count * index / count),
        end = (int)((long long)whole.count * (index + 1) / count);

    return (struct span){whole.first + first, MAX(1, end - first)};
}

/* A rank's place among those that share its GPUs. */
struct gpu_position {
    int index, count;
};

/* The CPUs beside a GPU are shared among all GPUs there, used or not, so that a later job finds its
 * own still free. */
static void add_share(const struct target *target, int gpu, struct gpu_position position,
                      struct ints *share)
{
    const struct devices *devices = target->host->devices;
    CLEANUP(ints_clear) struct ints cpus = cpus_beside(target->layout, &devices->gpus[gpu]);
    int before = 0, neighbours = 0;

    for (int i = 0; i < devices->gpu_count; i++) {
        bool is_neighbour = !devices->gpus[i].is_withheld &&
                            strcmp(devices->gpus[i].cpus, devices->gpus[gpu].cpus) == 0;

        before += is_neighbour && i < gpu;
        neighbours += is_neighbour;
    }
    struct span part = part_of(part_of((struct span){0, cpus.count}, before, MAX(1, neighbours)),
                               position.index, position.count);

    for (int i = part.first; cpus.items && i < MIN(span_end(part), cpus.count); i++)
        if (held_load(target, cpus.items[i]) == 0)
            *APPEND(share->items, share->count) = cpus.items[i];
    ints_make_set(share);
}

/* A binding that the user chose takes its CPUs from the share. */
static int bind_beside_gpus(const struct map_job *job, struct target *target, struct map_rank *rank,
                            struct gpu_position position, struct error *err)
{
    const struct binding *binding = &job->policy.binding;
    struct cpu_layout *layout = target->layout;
    CLEANUP(ints_clear) struct ints share = {0};

    for (int i = 0; i < rank->gpus.count; i++)
        add_share(target, rank->gpus.items[i], position, &share);
    int count = share.count,
        wanted = job->group->is_chosen && binding->level <= job->unit ? job->width : count;

    if (!job->group->is_chosen && count < job->width) {
        target->has_small_share = true;
        return 0;
    }
    for (int i = 0; i < MIN(wanted, count); i++)
        layout->chosen[share.items[i]] = true;
    rank->binding = rank->claim = count ? layout_take_chosen(layout) : NULL;
    if (job->group->is_chosen && count < MAX(1, wanted))
        return fail(err,
                    "%s has %d free %s%s beside GPU %d for a rank, and the binding asks for %d",
                    target->host->name, count, level_name(job->unit), plural(count),
                    rank->gpus.items[0], MAX(1, wanted));
    if (count && binding->level > job->unit && object_count(target, binding->level))
        rank->binding = layout_object_set(layout, binding->level,
                                          objects_within(layout->topology, binding->level,
                                                         (struct span){rank->claim->threads[0], 1})
                                              .first);
    return 0;
}

/* Where one rank's share is too small, every rank of the host takes just the CPUs that it needs:
 * the free ones beside its first GPU, and then any. */
void rebind_if_shares_are_small(const struct map_job *job, struct map_rank *rank)
{
    struct target *target = &job->targets[rank->host];

    if (!target->has_small_share)
        return;
    struct cpu_layout *layout = target->layout;
    const struct device *gpu = &target->host->devices->gpus[rank->gpus.items[0]];
    CLEANUP(ints_clear) struct ints near = cpus_beside(layout, gpu);
    int *load = target_load(target), wanted = job->width;

    for (int any = 0; any < 2; any++) {
        for (int cpu = 0; wanted > 0 && cpu < layout->cpu_count; cpu++) {
            if (load[cpu] == 0 && (any || ints_set_has(&near, cpu))) {
                layout->chosen[cpu] = true;
                load[cpu]++;
                wanted--;
            }
        }
    }
    rank->binding = rank->claim = wanted < job->width ? layout_take_chosen(layout) : NULL;
    if (wanted > 0)
        target->unbound = UNBOUND_NO_FREE_CPU;
}

static long bus_number(const char *bus)
{
    unsigned domain = 0, number = 0, slot = 0;

    return sscanf(bus, "%x:%x:%x", &domain, &number, &slot) == 3
               ? (long)domain << 16 | number << 8 | slot
               : 0;
}

/* The object at `level` that holds the device's first CPU; or -1. */
static int object_beside(const struct topology *topology, enum level level,
                         const struct device *device)
{
    int thread =
        device->cpus[0] ? thread_of_cpu(topology, (int)strtol(device->cpus, NULL, 10)) : -1;
    struct span objects = objects_within(topology, level, (struct span){MAX(thread, 0), 1});

    return thread >= 0 && objects.count ? objects.first : -1;
}

/* 0 for devices beside the same CPUs, 1 in one NUMA domain, 2 in one package, and otherwise 3. */
static int remoteness(const struct topology *topology, const struct device *one,
                      const struct device *other)
{
    enum level level = LEVEL_NUMA;

    if (strcmp(one->cpus, other->cpus) == 0)
        return 0;
    for (; level < LEVEL_NODE; level++) {
        int object = object_beside(topology, level, one);

        if (object >= 0 && object == object_beside(topology, level, other))
            break;
    }
    return 1 + (int)level - LEVEL_NUMA;
}

/* Of equally remote network cards it takes the closest PCI address, since close addresses tend to
 * share a switch. */
static const char *nearest_card(const struct map_host *host, const struct device *gpu)
{
    const struct device *best = NULL;
    long long least = LLONG_MAX;

    for (int i = 0; i < host->devices.card_count; i++) {
        const struct device *card = &host->devices.cards[i];
        long long distance = labs(bus_number(card->bus) - bus_number(gpu->bus)) +
                             ((long long)remoteness(host->topology, card, gpu) << 50);

        if (distance < least) {
            best = card;
            least = distance;
        }
    }
    return best ? best->name : NULL;
}

/* `coming` counts this rank and the group's later ones on the host. */
static struct gpu_position deal_gpus(struct gpu_deal *deal, int coming, struct map_rank *rank)
{
    int turn = deal->ranks++, count = deal->left.count, first = turn / deal->per_gpu * deal->each;
    struct gpu_position position = {turn % deal->per_gpu, deal->per_gpu};

    if (deal->is_shared) {
        first = turn % count;
        position = (struct gpu_position){turn / count, howmany(turn + coming - first, count)};
    }
    for (int i = 0; i < deal->each; i++)
        *APPEND(rank->gpus.items, rank->gpus.count) = deal->left.items[first + i];
    ints_make_set(&rank->gpus);
    return position;
}

static void note_taken(struct map *map, const struct pool_host *host, const struct map_rank *rank)
{
    for (int i = 0; map->note == NULL && i < rank->gpus.count; i++)
        if (is_taken(host, rank->gpus.items[i]))
            map->note = xasprintf("GPU %d of %s is shared with another run, as too few are free",
                                  rank->gpus.items[i], host->name);
}

int assign_gpus(const struct map_job *job, struct map_rank *rank, struct error *err)
{
    struct target *target = &job->targets[rank->host];
    const struct ints *taken = target->host->taken_gpus;
    struct map_host *host = map_host_of(job, target);
    int count = target->placed - target->earlier;

    if (most_ranks(&target->gpus) == 0) {
        CLEANUP_FREE char *owner = xasprintf("%s, which is to run them, has", host->name);

        return refuse_count(job, count, owner, usable_gpus(target->host), target->gpus.left.count,
                            err);
    }
    if (host->devices.gpu_count == 0) {
        devices_copy(&host->devices, target->host->devices);
        host->taken_gpus = taken && taken->count ? ranges_format(taken->items, taken->count) : NULL;
    }
    struct gpu_position position = deal_gpus(&target->gpus, count - target->finished, rank);

    note_taken(job->map, target->host, rank);
    rank->card = nearest_card(host, &host->devices.gpus[rank->gpus.items[0]]);
    return job->group->binds_to_gpus ? bind_beside_gpus(job, target, rank, position, err) : 0;
}
