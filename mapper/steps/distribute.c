/* How many of a program's ranks each host takes. The order in which hosts take them does not
 * matter, as the ranking decides the numbers afterwards. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

/* Each pass is over before the next begins. The first three are then repeated with a relaxed
 * binding. */
enum pass {
    PASS_OWN,       /* the slots that the program's own list states */
    PASS_PREFERRED, /* those that any list states */
    PASS_ROOM,
    PASS_RELAXED,
    PASS_OVERSUBSCRIBED = 2 * PASS_RELAXED,
    PASS_COUNT,
    NO_TURN = INT_MAX
};

struct host_share {
    struct target *target;
    int own;      /* slots that the program's own list states */
    bool is_bare; /* that list states no limit */
    int capacity; /* what the binding allows */
    int count;
    int limit;  /* the most that `count` may reach in the current pass */
    int excess; /* the host's ranks beyond the limit of the previous pass */
};

struct distribution {
    struct map_job *job;
    struct host_share *shares;
    int count;
    int left; /* ranks still without a host */
};

static int pattern_size(const struct map_job *job, const struct target *target)
{
    return (int)MIN((long long)job->policy.mapping.per_object * object_count(target, target->level),
                    LIMIT_RANKS + 1);
}

long long distributed_count(struct map_job *job)
{
    const struct mapping *mapping = &job->policy.mapping;
    long long total = 0;

    if (mapping->by == MAP_BY_PE_LIST)
        return MAX(1, mapping->pe_list.count / job->width);
    for (int i = 0; i < job->usable_count; i++) {
        const struct target *target = job->usable[i];

        if (mapping->by == MAP_BY_PPR)
            total += pattern_size(job, target);
        else if (job->policy.cpus_per_rank.value > 0 && !job->group->binds_to_gpus)
            total += MIN(target->by_default, target_idle_capacity(job, target));
        else
            total += target->by_default;
    }
    return MAX(1, total); /* with no room, mapping one rank fails with the reason */
}

/* Lets the host's ranks of this job reach `total`, as far as the binding allows. */
static void allow(struct host_share *share, int total)
{
    share->limit = MAX(share->count, MIN(total - share->target->placed, share->capacity));
}

static void give(struct distribution *dist, struct host_share *share, int ranks)
{
    ranks = MIN(ranks, MIN(share->limit - share->count, dist->left));
    share->count += ranks;
    dist->left -= ranks;
}

/* How many ranks a host takes in one round. */
static int round_size(const struct map_job *job, const struct target *target)
{
    const struct mapping *mapping = &job->policy.mapping;

    if (mapping->by == MAP_BY_NODE)
        return 1;
    return mapping->by == MAP_BY_OBJECT && mapping->span ? object_count(target, target->level)
                                                         : LIMIT_RANKS;
}

static void round_robin(struct distribution *dist)
{
    CLEANUP_FREE struct host_share **open =
        xcalloc((size_t)dist->count, sizeof(struct host_share *));
    int count = dist->count;

    for (int i = 0; i < count; i++)
        open[i] = &dist->shares[i];
    while (count > 0 && dist->left > 0) {
        int kept = 0;

        for (int i = 0; i < count; i++) {
            give(dist, open[i], round_size(dist->job, open[i]->target));
            if (open[i]->count < open[i]->limit)
                open[kept++] = open[i];
        }
        count = kept;
    }
}

static int needed_to_reach(const struct host_share *share, int level)
{
    return MAX(0, MIN(level - share->excess, share->limit - share->count));
}

/* Evens out the hosts' excess as far as the ranks go, earlier hosts taking the remainder. */
static void distribute_evenly(struct distribution *dist)
{
    int level = 0;

    for (int step = 2 * LIMIT_RANKS; dist->left > 0 && step > 0; step /= 2) {
        long long needed = 0;

        for (int i = 0; i < dist->count; i++)
            needed += needed_to_reach(&dist->shares[i], level + step);
        if (needed <= dist->left)
            level += step;
    }
    for (int i = 0; i < dist->count; i++)
        give(dist, &dist->shares[i], needed_to_reach(&dist->shares[i], level));
    for (int i = 0; i < dist->count; i++)
        if (dist->shares[i].excess <= level)
            give(dist, &dist->shares[i], 1);
}

static int capacity_of(const struct map_job *job, struct target *target, bool relaxed)
{
    int capacity = target_capacity(job, target, relaxed);

    return relaxed || !policy_wants_gpus(&job->policy) ? capacity
                                                       : MIN(capacity, gpu_capacity(target));
}

/* Sets the share's limit and excess. It must have been through the passes before. */
static void enter_pass(const struct map_job *job, struct host_share *share, int pass)
{
    struct target *target = share->target;
    int ranks = target->placed + share->count;

    if (pass == PASS_OVERSUBSCRIBED) {
        allow(share, target->most);
        share->excess = MAX(0, ranks - target->room) + target->over_slots;
    } else if (pass % PASS_RELAXED == PASS_OWN) {
        share->capacity = capacity_of(job, target, pass >= PASS_RELAXED);
        share->excess = 0;
        allow(share, MIN(target->preferred, target->placed + share->own));
    } else if (pass % PASS_RELAXED == PASS_PREFERRED) {
        allow(share, share->is_bare ? 0 : target->preferred);
    } else {
        allow(share, target->room);
        share->excess = MAX(0, ranks - target->preferred);
    }
}

static void distribute_by_slots(struct distribution *dist)
{
    for (int pass = 0; pass < PASS_COUNT && dist->left > 0; pass++) {
        for (int i = 0; i < dist->count; i++)
            enter_pass(dist->job, &dist->shares[i], pass);
        if (pass == PASS_OVERSUBSCRIBED || pass % PASS_RELAXED == PASS_ROOM)
            distribute_evenly(dist);
        else
            round_robin(dist);
    }
}

static void enter_pattern(const struct map_job *job, struct host_share *share, int total)
{
    const struct target *target = share->target;

    share->capacity = MAX(0, pattern_size(job, target) - (target->placed - target->pattern_start));
    allow(share, total);
}

/* For ppr. A host takes no more ranks than it has slots, unless the job would then not fit and may
 * oversubscribe. */
static int distribute_by_pattern(struct distribution *dist, struct error *err)
{
    const struct mapping *mapping = &dist->job->policy.mapping;
    struct host_share *end = dist->shares + dist->count;
    long long in_pattern = 0, in_slots = 0, earlier = 0;

    for (struct host_share *share = dist->shares; share < end; share++) {
        enter_pattern(dist->job, share, share->target->room);
        in_pattern += share->capacity;
        in_slots += share->limit;
        earlier += share->target->placed - share->target->pattern_start;
    }
    long long wanted = dist->left;

    for (struct host_share *share = dist->shares; in_slots < wanted && share < end; share++)
        allow(share, share->target->most);
    round_robin(dist);
    if (in_pattern < wanted)
        return fail(err,
                    "%lld ranks are more than the %lld that %s allows at %d for each %s; "
                    "lower -n or raise that count",
                    earlier + wanted, earlier + in_pattern, mapping->origin.text,
                    mapping->per_object, level_name(mapping->level));
    return 0;
}

static int list_shares(struct distribution *dist, const struct host_list *list, struct error *err)
{
    const struct map_job *job = dist->job;
    int *position = xcalloc((size_t)job->map->host_count, sizeof(int)); /* in shares, plus one */
    struct merged_hosts merged = {0};
    int status = merge_list(&merged, list, job->request, err);

    for (int i = 0; status == 0 && i < merged.count; i++) {
        const struct host_slots *slots = &merged.hosts[i]->slots;
        struct target *target = usable_target(job, merged.hosts[i]->name);

        if (target == NULL || !has_slots(slots))
            continue;
        if (position[target - job->targets] == 0) {
            dist->shares[dist->count].target = target;
            position[target - job->targets] = ++dist->count;
        }
        struct host_share *share = &dist->shares[position[target - job->targets] - 1];
        share->own = slots_sum(share->own, host_slots_explicit(slots, target->host->topology));
        share->is_bare |= slots->bare > 0;
    }
    merged_clear(&merged);
    free(position);
    return status;
}

static bool has_common_shares(const struct map_job *job, const struct program_ranks *program)
{
    return !has_own_list(&job->request->programs[program->index]) && job->common_shares &&
           job->are_shares_remote == job->policy.no_local.value;
}

/* Gives each host that the program may use an empty share. */
static int init_shares(struct distribution *dist, const struct program_ranks *program,
                       struct error *err)
{
    struct map_job *job = dist->job;
    bool is_common = !has_own_list(&job->request->programs[program->index]);

    if (has_common_shares(job, program)) {
        dist->count = job->common_share_count;
        dist->shares = xmemdup(job->common_shares, (size_t)dist->count * sizeof(struct host_share));
        return 0;
    }
    dist->shares = xcalloc((size_t)(program->list ? program->list->count : job->usable_count),
                           sizeof(struct host_share));
    if (program->list && list_shares(dist, program->list, err) < 0)
        return -1;
    for (; program->list == NULL && dist->count < job->usable_count; dist->count++)
        dist->shares[dist->count].target = job->usable[dist->count];
    if (is_common) {
        free(job->common_shares);
        job->are_shares_remote = job->policy.no_local.value;
        job->common_shares = xmemdup(dist->shares, (size_t)dist->count * sizeof(struct host_share));
        job->common_share_count = dist->count;
    }
    return 0;
}

/* Hosts get their first rank of a program in the order of this key, and then of the list. Within a
 * group a host's key can only rise. */
static int turn_of(const struct map_job *job, struct host_share share)
{
    if (job->policy.mapping.by == MAP_BY_PPR) {
        enter_pattern(job, &share, share.target->room);
        return share.limit > 0 ? 0 : NO_TURN;
    }
    for (int pass = 0; pass < PASS_COUNT; pass++) {
        enter_pass(job, &share, pass);
        if (share.limit > 0)
            return pass * (NO_TURN / PASS_COUNT) + share.excess;
    }
    return NO_TURN;
}

/* Takes up to `count` hosts out of the tournament, whose keys are corrected only as they win. */
static void take_turns(struct map_job *job, int count, struct ints *taken)
{
    for (struct contestant first;
         taken->count < count && (first = tournament_winner(&job->turns)).key != NO_TURN;) {
        int key = turn_of(job, job->common_shares[first.index]);

        if (key == first.key)
            *APPEND(taken->items, taken->count) = first.index;
        tournament_set(&job->turns, first.index, key == first.key ? NO_TURN : key);
    }
}

/* A program of n ranks reaches only the n hosts whose turn is next, so many small programs need not
 * each pass over a long list. Returns false if the program needs init_shares(). */
static bool init_next_shares(struct distribution *dist, const struct program_ranks *program)
{
    struct map_job *job = dist->job;
    CLEANUP(ints_clear) struct ints next = {0};

    if (!has_common_shares(job, program) || program->index == job->group->first_program ||
        program->count >= job->common_share_count)
        return false;
    if (job->turns.nodes == NULL)
        job->turns = tournament_make(job->common_share_count);
    take_turns(job, program->count, &next);
    for (int i = 0; i < next.count; i++)
        tournament_set(&job->turns, next.items[i], 0);
    if (next.count < program->count)
        return false;
    ints_make_set(&next);
    for (int i = 0; i < next.count; i++)
        *APPEND(dist->shares, dist->count) = job->common_shares[next.items[i]];
    return true;
}

static int refuse(const struct distribution *dist, int wanted, struct error *err)
{
    CLEANUP_FREE struct target **targets = xcalloc((size_t)dist->count, sizeof(struct target *));

    for (int i = 0; i < dist->count; i++)
        targets[i] = dist->shares[i].target;

    return dist->job->policy.mapping.by == MAP_BY_PPR
               ? refuse_slots(dist->job, targets, dist->count, wanted, err)
               : refuse_room(dist->job, targets, dist->count, wanted, err);
}

int distribute_ranks(struct map_job *job, const struct program_ranks *program, struct error *err)
{
    struct distribution dist = {job, .left = program->count};
    int status = init_next_shares(&dist, program) ? 0 : init_shares(&dist, program, err);

    if (status == 0 && job->policy.mapping.by == MAP_BY_PPR)
        status = distribute_by_pattern(&dist, err);
    else if (status == 0)
        distribute_by_slots(&dist);
    if (status == 0 && dist.left > 0)
        status = refuse(&dist, program->count, err);
    for (int i = 0; (status == 0 || job->keeps_partial) && i < dist.count; i++)
        for (int j = 0; j < dist.shares[i].count; j++)
            assign_next_rank(job, dist.shares[i].target);
    free(dist.shares);
    return status;
}
