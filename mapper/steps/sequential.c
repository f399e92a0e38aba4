/* Mappings where a list gives each rank's host: seq and rankfile take one line a rank, and Hydra's
 * lists go round and round. A program starts where the last one to use its list stopped. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/policy/rankfile.h"
#include "mapper/steps/job.h"
#include "util/alloc.h"

struct turn {
    struct site *site;
    int ranks;
};

struct turns {
    struct turn *items;
    int count;
};

static int turn_size(const struct host_entry *entry, const struct site *site)
{
    if (entry->slots == SLOTS_AUTO || (entry->slots < 0 && entry->syntax == HOSTS_FILE))
        return usable_cpus(site->host->topology, site->host->slots.hwthreads);
    return entry->slots == SLOTS_UNSTATED ? 1 : entry->slots;
}

static void add_turns(struct turns *turns, const struct job *job, const struct host_list *list)
{
    for (int i = 0; list && i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];
        struct site *site = usable_site(job, entry->name);

        if (site && entry->slots != 0)
            *APPEND(turns->items, turns->count) = (struct turn){site, turn_size(entry, site)};
    }
}

/* A program without a list has those of all the others, or failing that each usable host. */
static struct turns turns_of(const struct job *job, int app)
{
    const struct map_request *request = job->request;
    const struct host_list *own = program_list(request, &request->programs[app]);
    struct turns turns = {0};

    add_turns(&turns, job, own);
    for (int i = 0; own == NULL && i < request->program_count; i++)
        add_turns(&turns, job, program_list(request, &request->programs[i]));
    if (own || turns.count > 0)
        return turns;
    for (int i = 0; i < job->usable_count; i++)
        *APPEND(turns.items, turns.count) =
            (struct turn){job->usable[i], MAX(1, job->usable[i]->by_default)};
    return turns;
}

int listed_count(const struct job *job)
{
    if (job->policy->mapping.file)
        return job->policy->mapping.lines.count;
    struct turns turns = turns_of(job, 0);
    free(turns.items);
    return MAX(1, turns.count);
}

static struct site *site_of_line(const struct job *job, int rank, struct error *err)
{
    const struct mapping *mapping = &job->policy->mapping;
    const char *name = mapping->lines.entries[rank].name;
    struct site *site;
    int index;

    if (is_relative_host(name, &index))
        site = index < job->usable_count ? job->usable[index] : NULL;
    else
        site = usable_site(job, name);
    if (site == NULL)
        error_set(err, "%s puts rank %d on %s, which is not one of the job's %d hosts; list it too",
                  mapping->file, rank, name, job->usable_count);
    return site;
}

int follow_lines(struct job *job, const struct batch *batch, struct error *err)
{
    bool from_file = job->policy->mapping.file != NULL;
    struct turns turns = from_file ? (struct turns){0} : turns_of(job, batch->program);
    int start = batch->earlier, status = 0;

    if (!from_file && (turns.items == NULL || start + batch->count > turns.count))
        status = fail(err,
                      "seq takes a host from the list for each of %d ranks, and the list has "
                      "%d; name hosts again or lower -n",
                      start + batch->count, turns.count);
    for (int i = 0; status == 0 && i < batch->count; i++) {
        struct site *site =
            from_file ? site_of_line(job, batch->first + i, err) : turns.items[start + i].site;

        if (site == NULL)
            status = -1;
        else
            site_add_rank(job, site, &job->map->ranks[batch->first + i]);
    }
    free(turns.items);
    for (int i = 0; status == 0 && i < job->usable_count; i++)
        if (job->usable[i]->placed > job->usable[i]->most)
            status = refuse_slots(job, &job->usable[i], 1, 0, err);
    return status;
}

/* Returns the distinct hosts of the turns. Under -ppn each gets one turn, of that size. */
static struct site **distinct_sites(const struct job *job, struct turns *turns, int *count)
{
    bool *seen = xcalloc((size_t)job->map->host_count, sizeof(bool));
    struct site **sites = xcalloc((size_t)turns->count, sizeof(struct site *));
    int per_host = job->policy->per_host.value;

    *count = 0;
    for (int i = 0; i < turns->count; i++) {
        struct site *site = turns->items[i].site;

        if (!seen[site - job->sites])
            sites[(*count)++] = site;
        seen[site - job->sites] = true;
    }
    for (int i = 0; per_host > 0 && i < *count; i++)
        turns->items[i] = (struct turn){sites[i], per_host};
    if (per_host > 0)
        turns->count = *count;
    free(seen);
    return sites;
}

/* `spare` is what each pool host can still take; together they have enough. */
static void go_round(struct job *job, const struct batch *batch, struct turns *turns, int *spare)
{
    struct map_rank *rank = &job->map->ranks[batch->first], *end = rank + batch->count;
    long long lap = 0;

    for (int i = 0; i < turns->count; i++)
        lap += turns->items[i].ranks;
    for (int skip = (int)(batch->earlier % MAX(1, lap)); rank < end;) {
        int kept = 0;

        for (int i = 0; i < turns->count; i++) {
            struct turn turn = turns->items[i];
            int *left = &spare[turn.site - job->sites], skipped = MIN(skip, turn.ranks);

            skip -= skipped;
            for (int j = skipped; *left > 0 && j < turn.ranks && rank < end; j++, --*left)
                site_add_rank(job, turn.site, rank++);
            if (*left > 0)
                turns->items[kept++] = turn;
        }
        turns->count = kept;
    }
}

int follow_turns(struct job *job, const struct batch *batch, struct error *err)
{
    struct turns turns = turns_of(job, batch->program);
    int *spare = xcalloc((size_t)job->map->host_count, sizeof(int));
    int count, total = 0, status = 0;
    struct site **sites = distinct_sites(job, &turns, &count);

    for (int i = 0; i < count; i++) {
        int capacity = site_capacity(job, sites[i], true);

        spare[sites[i] - job->sites] = MIN(sites[i]->most - sites[i]->placed, capacity);
        total = slots_sum(total, spare[sites[i] - job->sites]);
    }
    if (total < batch->count)
        status = refuse_room(job, sites, count, batch->count, err);
    else
        go_round(job, batch, &turns, spare);
    free(sites);
    free(spare);
    free(turns.items);
    return status;
}
