/* How many of a program's ranks each host takes. The order in which hosts take them does not
 * matter, as the ranking decides the numbers afterwards. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"
#include "util/limits.h"

struct share {
    struct site *site;
    int own;      /* slots that the program's own list states */
    bool is_bare; /* that list states no limit */
    int capacity; /* what the binding allows */
    int count;
    int limit;  /* for `count`, in the step under way */
    int excess; /* ranks that the host already has beyond the step before */
};

struct sharing {
    struct job *job;
    struct share *shares;
    int count;
    int left; /* ranks still without a host */
};

static int object_count(const struct site *site)
{
    return site->host->topology->object_count[site->level];
}

static int pattern_size(const struct job *job, const struct site *site)
{
    return (int)MIN((long long)job->policy->mapping.per_object * object_count(site),
                    LIMIT_RANKS + 1);
}

long long shared_count(struct job *job)
{
    const struct mapping *mapping = &job->policy->mapping;
    long long total = 0;

    if (mapping->by == MAP_BY_PE_LIST)
        return MAX(1, mapping->pe_list.count / job->width);
    for (int i = 0; i < job->usable_count; i++) {
        const struct site *site = job->usable[i];

        if (mapping->by == MAP_BY_PPR)
            total += pattern_size(job, site);
        else if (job->policy->cpus_per_rank.value > 0)
            total += MIN(site->by_default, site_idle_capacity(job, site));
        else
            total += site->by_default;
    }
    return MAX(1, total); /* asking for one rank gives the reason why there is room for none */
}

/* Lets the host's ranks of this job reach `total`, as far as the binding allows. */
static void allow(struct share *share, int total)
{
    share->limit = MAX(share->count, MIN(total - share->site->placed, share->capacity));
}

static void give(struct sharing *sharing, struct share *share, int ranks)
{
    ranks = MIN(ranks, MIN(share->limit - share->count, sharing->left));
    share->count += ranks;
    sharing->left -= ranks;
}

/* How many ranks a host takes before it is the next one's turn. */
static int lap_size(const struct job *job, const struct site *site)
{
    const struct mapping *mapping = &job->policy->mapping;

    if (mapping->by == MAP_BY_NODE)
        return 1;
    return mapping->by == MAP_BY_OBJECT && mapping->span ? object_count(site) : LIMIT_RANKS;
}

static void deal(struct sharing *sharing)
{
    struct share **open = xcalloc((size_t)sharing->count, sizeof(struct share *));
    int count = sharing->count;

    for (int i = 0; i < count; i++)
        open[i] = &sharing->shares[i];
    while (count > 0 && sharing->left > 0) {
        int kept = 0;

        for (int i = 0; i < count; i++) {
            give(sharing, open[i], lap_size(sharing->job, open[i]->site));
            if (open[i]->count < open[i]->limit)
                open[kept++] = open[i];
        }
        count = kept;
    }
    free(open);
}

static int needed_to_reach(const struct share *share, int level)
{
    return MAX(0, MIN(level - share->excess, share->limit - share->count));
}

/* Evens out the hosts' excess as far as the ranks go, earlier hosts taking the remainder. */
static void share_equally(struct sharing *sharing)
{
    int level = 0;

    for (int step = 2 * LIMIT_RANKS; sharing->left > 0 && step > 0; step /= 2) {
        long long needed = 0;

        for (int i = 0; i < sharing->count; i++)
            needed += needed_to_reach(&sharing->shares[i], level + step);
        if (needed <= sharing->left)
            level += step;
    }
    for (int i = 0; i < sharing->count; i++)
        give(sharing, &sharing->shares[i], needed_to_reach(&sharing->shares[i], level));
    for (int i = 0; i < sharing->count; i++)
        if (sharing->shares[i].excess <= level)
            give(sharing, &sharing->shares[i], 1);
}

static void fill_slots(struct sharing *sharing)
{
    struct share *end = sharing->shares + sharing->count;

    for (struct share *share = sharing->shares; share < end; share++)
        allow(share, MIN(share->site->firm, share->site->placed + share->own));
    deal(sharing);
    for (struct share *share = sharing->shares; share < end; share++)
        allow(share, share->is_bare ? 0 : share->site->firm);
    deal(sharing);
    for (struct share *share = sharing->shares; share < end; share++) {
        allow(share, share->site->room);
        share->excess = MAX(0, share->site->placed + share->count - share->site->firm);
    }
    share_equally(sharing);
}

static void share_by_slots(struct sharing *sharing)
{
    struct share *end = sharing->shares + sharing->count;

    for (int at_a_pinch = 0; at_a_pinch < 2 && sharing->left > 0; at_a_pinch++) {
        for (struct share *share = sharing->shares; share < end; share++)
            share->capacity = site_capacity(sharing->job, share->site, at_a_pinch);
        fill_slots(sharing);
    }
    for (struct share *share = sharing->shares; share < end; share++) {
        const struct site *site = share->site;

        allow(share, site->most);
        share->excess = MAX(0, site->placed + share->count - site->room) + site->overdrawn;
    }
    share_equally(sharing);
}

/* Slots cut the pattern short, unless the job then does not fit and may oversubscribe. */
static int share_by_pattern(struct sharing *sharing, struct error *err)
{
    const struct mapping *mapping = &sharing->job->policy->mapping;
    struct share *end = sharing->shares + sharing->count;
    long long in_pattern = 0, in_slots = 0, earlier = 0;

    for (struct share *share = sharing->shares; share < end; share++) {
        const struct site *site = share->site;

        share->capacity = MAX(0, pattern_size(sharing->job, site) - site->placed);
        allow(share, site->room);
        in_pattern += share->capacity;
        in_slots += share->limit;
        earlier += site->placed;
    }
    if (in_pattern < sharing->left)
        return fail(err,
                    "%lld ranks are more than the %lld that %s allows at %d for each %s; "
                    "lower -n or raise that count",
                    earlier + sharing->left, earlier + in_pattern, mapping->origin.text,
                    mapping->per_object, level_name(mapping->level));
    for (struct share *share = sharing->shares; in_slots < sharing->left && share < end; share++)
        allow(share, share->site->most);
    deal(sharing);
    return 0;
}

static int list_shares(struct sharing *sharing, const struct host_list *list, struct error *err)
{
    const struct job *job = sharing->job;
    int *position = xcalloc((size_t)job->map->host_count, sizeof(int)); /* in shares, plus one */
    struct census census = {0};
    int status = census_of_list(&census, list, job->request, err);

    for (int i = 0; status == 0 && i < census.count; i++) {
        const struct host_slots *slots = &census.hosts[i]->slots;
        struct site *site = usable_site(job, census.hosts[i]->name);

        if (site == NULL || !has_slots(slots))
            continue;
        if (position[site - job->sites] == 0) {
            sharing->shares[sharing->count].site = site;
            position[site - job->sites] = ++sharing->count;
        }
        struct share *share = &sharing->shares[position[site - job->sites] - 1];
        share->own = slots_sum(share->own, host_slots_firm(slots, site->host->topology));
        share->is_bare |= slots->bare > 0;
    }
    census_clear(&census);
    free(position);
    return status;
}

/* Gives each host that the program may use an empty share. */
static int open_shares(struct sharing *sharing, const struct batch *batch, struct error *err)
{
    struct job *job = sharing->job;
    bool is_common = !has_own_list(&job->request->programs[batch->program]);

    if (is_common && job->common_shares) {
        sharing->count = job->common_share_count;
        sharing->shares =
            xmemdup(job->common_shares, (size_t)sharing->count * sizeof(struct share));
        return 0;
    }
    sharing->shares = xcalloc((size_t)(batch->list ? batch->list->count : job->usable_count),
                              sizeof(struct share));
    if (batch->list && list_shares(sharing, batch->list, err) < 0)
        return -1;
    for (; batch->list == NULL && sharing->count < job->usable_count; sharing->count++)
        sharing->shares[sharing->count].site = job->usable[sharing->count];
    if (is_common) {
        job->common_shares =
            xmemdup(sharing->shares, (size_t)sharing->count * sizeof(struct share));
        job->common_share_count = sharing->count;
    }
    return 0;
}

static int refuse(const struct sharing *sharing, int wanted, struct error *err)
{
    struct site **sites = xcalloc((size_t)sharing->count, sizeof(struct site *));

    for (int i = 0; i < sharing->count; i++)
        sites[i] = sharing->shares[i].site;
    int status = sharing->job->policy->mapping.by == MAP_BY_PPR
                     ? refuse_slots(sharing->job, sites, sharing->count, wanted, err)
                     : refuse_room(sharing->job, sites, sharing->count, wanted, err);
    free(sites);
    return status;
}

int share_ranks(struct job *job, const struct batch *batch, struct error *err)
{
    struct sharing sharing = {job, .left = batch->count};
    struct map_rank *rank = &job->map->ranks[batch->first];
    int status = open_shares(&sharing, batch, err);

    if (status == 0 && job->policy->mapping.by == MAP_BY_PPR)
        status = share_by_pattern(&sharing, err);
    else if (status == 0)
        share_by_slots(&sharing);
    if (status == 0 && sharing.left > 0)
        status = refuse(&sharing, batch->count, err);
    for (int i = 0; status == 0 && i < sharing.count; i++)
        for (int j = 0; j < sharing.shares[i].count; j++)
            site_add_rank(job, sharing.shares[i].site, rank++);
    free(sharing.shares);
    return status;
}
