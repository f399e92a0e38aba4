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
    return MAX(1, job->policy->gpus_per_rank.value);
}

/* The indexes of the GPUs that are not withheld; with `only_free`, of those that no rank uses. */
static struct ints list_gpus(const struct pool_host *host, bool only_free)
{
    struct ints gpus = {0};

    for (int i = 0; host->devices && i < host->devices->gpu_count; i++)
        if (!host->devices->gpus[i].is_withheld &&
            !(only_free && host->gpu_load && host->gpu_load[i]))
            *APPEND(gpus.items, gpus.count) = i;
    return gpus;
}

static int count_gpus(const struct pool_host *host, bool only_free)
{
    struct ints gpus = list_gpus(host, only_free);

    free(gpus.items);
    return gpus.count;
}

static int usual_ranks(const struct map_job *job, int gpus)
{
    return (int)MIN((long long)(gpus / gpus_each(job)) * MAX(1, job->policy->mapping.per_gpu),
                    LIMIT_RANKS);
}

static int most_ranks(const struct map_job *job, int gpus)
{
    return job->policy->mapping.shares_gpus && gpus ? LIMIT_RANKS : usual_ranks(job, gpus);
}

/* If a list or ppr fixes each rank's host, the limits are not lowered: assign_gpus() refuses a host
 * with too few GPUs. */
void limit_to_gpus(const struct map_job *job, struct target *target, bool has_stated_slots)
{
    int gpus = count_gpus(target->host, true), usual = usual_ranks(job, gpus),
        most = most_ranks(job, gpus);

    if (!has_stated_slots) {
        target->room = MAX(target->room, usual);
        target->most = MAX(target->most, usual);
    }
    if (job->policy->per_host.value == 0)
        target->by_default =
            has_stated_slots && !job->wraps ? MIN(target->by_default, usual) : usual;
    if (job->wraps || job->policy->mapping.by == MAP_BY_PPR || maps_by_lines(job->policy))
        return;
    target->preferred = MIN(target->preferred, usual);
    target->room = MIN(target->room, most);
    target->most = MIN(target->most, most);
}

/* Refuses the ranks for lack of GPUs, and says if some are in use or on different hosts. */
static int refuse_count(const struct map_job *job, int ranks, const char *owner, int gpus, int free,
                        struct error *err)
{
    int per_gpu = MAX(1, job->policy->mapping.per_gpu);
    long long needed =
        job->policy->mapping.shares_gpus ? 1 : howmany((long long)ranks * gpus_each(job), per_gpu);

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

int check_gpu_count(const struct map_job *job, struct error *err)
{
    long long ranks = 0;
    int gpus = 0, free = 0;

    for (int i = 0; i < job->usable_count; i++) {
        gpus += count_gpus(job->usable[i]->host, false);
        free += count_gpus(job->usable[i]->host, true);
        ranks += most_ranks(job, count_gpus(job->usable[i]->host, true));
    }
    return job->map->rank_count <= ranks
               ? 0
               : refuse_count(job, job->map->rank_count, "the hosts have", gpus, free, err);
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

    for (int i = part.first; i < span_end(part) && i < cpus.count; i++)
        if (ledger_load(target, cpus.items[i]) == 0)
            *APPEND(share->items, share->count) = cpus.items[i];
    ints_make_set(share);
}

/* A binding that the user chose takes its CPUs from the share. */
static int bind_beside_gpus(const struct map_job *job, const struct target *target,
                            struct map_rank *rank, struct gpu_position position, struct error *err)
{
    const struct binding *binding = &job->policy->binding;
    struct cpu_layout *layout = target->layout;
    CLEANUP(ints_clear) struct ints share = {0};

    for (int i = 0; i < rank->gpus.count; i++)
        add_share(target, rank->gpus.items[i], position, &share);
    int count = share.count,
        wanted = job->must_bind && binding->level <= job->unit ? job->width : count;

    for (int i = 0; i < MIN(wanted, count); i++)
        layout->chosen[share.items[i]] = true;
    rank->binding = rank->claim = count ? layout_take_chosen(layout) : NULL;
    if (job->must_bind && count < MAX(1, wanted))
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

static long bus_number(const char *bus)
{
    unsigned domain = 0, number = 0, slot = 0;

    return sscanf(bus, "%x:%x:%x", &domain, &number, &slot) == 3
               ? (long)domain << 16 | number << 8 | slot
               : 0;
}

/* Prefers a network card that is local to the same CPUs as the GPU, and then the closest PCI
 * address, since close addresses tend to share a switch. */
static const char *nearest_card(const struct devices *devices, const struct device *gpu)
{
    const struct device *best = NULL;
    long long least = LLONG_MAX;

    for (int i = 0; i < devices->card_count; i++) {
        const struct device *card = &devices->cards[i];
        long long distance = labs(bus_number(card->bus) - bus_number(gpu->bus)) +
                             (strcmp(card->cpus, gpu->cpus) ? 1LL << 50 : 0);

        if (distance < least) {
            best = card;
            least = distance;
        }
    }
    return best ? best->name : NULL;
}

static struct gpu_position give_gpus(const struct map_job *job, const struct ints *gpus,
                                     int local_rank, int rank_count, struct map_rank *rank)
{
    int per_gpu = MAX(1, job->policy->mapping.per_gpu),
        first = local_rank / per_gpu * gpus_each(job);
    struct gpu_position position = {local_rank % per_gpu, per_gpu};

    if (job->policy->mapping.shares_gpus) {
        first = local_rank % gpus->count;
        position = (struct gpu_position){local_rank / gpus->count,
                                         howmany(rank_count - first, gpus->count)};
    }
    for (int i = 0; i < gpus_each(job); i++)
        *APPEND(rank->gpus.items, rank->gpus.count) = gpus->items[first + i];
    return position;
}

static int assign_on_host(const struct map_job *job, const struct target *target,
                          struct map_host *host, struct error *err)
{
    CLEANUP(ints_clear) struct ints gpus = list_gpus(target->host, true);
    int result = 0;

    if (gpus.count == 0 || host->rank_count > most_ranks(job, gpus.count)) {
        CLEANUP_FREE char *owner = xasprintf("%s, which is to run them, has", host->name);

        result = refuse_count(job, host->rank_count, owner, count_gpus(target->host, false),
                              gpus.count, err);
    } else {
        devices_copy(&host->devices, target->host->devices);
        host->free_gpus = gpus.count;
    }
    for (int i = 0; result == 0 && gpus.count && i < host->rank_count; i++) {
        struct map_rank *rank = &job->map->ranks[host->ranks[i]];
        struct gpu_position position = give_gpus(job, &gpus, i, host->rank_count, rank);

        rank->card = nearest_card(&host->devices, &host->devices.gpus[rank->gpus.items[0]]);
        if (job->map->binds_to_gpus && host->unbound == UNBOUND_NOT)
            result = bind_beside_gpus(job, target, rank, position, err);
    }
    return result;
}

int assign_gpus(const struct map_job *job, struct error *err)
{
    for (int i = 0; i < job->map->host_count; i++)
        if (job->map->hosts[i].rank_count &&
            assign_on_host(job, &job->targets[i], &job->map->hosts[i], err) < 0)
            return -1;
    return 0;
}
