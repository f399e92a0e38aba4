#include "hnp/report/facts.h"

#include <sys/param.h>

const char *host_state_name(const struct host *host)
{
    if (host->state == HOST_UP)
        return host->is_reconnecting ? "reconnecting" : host_is_wanted(host) ? "up" : "leaving";
    return host->problem ? "down" : "connecting";
}

const char *rank_state_name(enum rank_state state)
{
    static const char *const names[RANK_STATE_COUNT] = {"planned", "started", "connected",
                                                        "finalized", "exited"};

    return names[state];
}

const char *job_state_name(const struct job *job)
{
    static const char *const names[] = {
        [JOB_CONNECTING] = "connecting", [JOB_QUEUED] = "queued",   [JOB_PRELOADING] = "preloading",
        [JOB_STARTING] = "starting",     [JOB_RUNNING] = "running",
    };

    return job_is_killing(job) ? "ending" : names[job->phase];
}

const struct strv *job_argv(const struct job *job)
{
    return job->spawned ? &job->spawn.spawn.programs[0].argv : &job->spec.programs[0].argv;
}

bool host_is_shown(const struct host *host)
{
    return host->member || host->link || (host->claims && !host->leaving);
}

int host_slots(const struct host *host, const struct requests *requests)
{
    if (host->topology == NULL)
        return 0;
    bool is_clusters = host->member || host->leaving;
    int own = is_clusters ? host_slots_count(&host->slots, host->topology) : 0, slots = own;

    EACH (request, &requests->all) {
        const struct run *run = run_of(request);
        const struct run_host *line = run ? ledger_get(&run->ledger, host) : NULL;

        if (line && share_is_listed(&line->share) &&
            (!is_clusters || line->share.state == SHARE_SET))
            slots += MAX(0, host_slots_count(&line->share.slots, host->topology) - own);
        slots += line ? line->lent : 0;
    }
    return slots;
}

bool run_has_host(const struct run *run, const struct host *host)
{
    const struct run_host *line = ledger_get(&run->ledger, host);

    return line->in_use || (ledger_has_host(&run->ledger, &line->share, host) && !host->leaving);
}

int run_free_slots(const struct run *run, const struct host *host)
{
    const struct run_host *line = ledger_get(&run->ledger, host);
    int slots = ledger_slots(&run->ledger, &line->share, host),
        own = slots + line->lent - line->in_use;

    if (host->state != HOST_UP || host->is_reconnecting || slots == 0)
        return 0;
    return MAX(0,
               host->member ? MIN(own, host_slots(host, run->request.list) - host->in_use) : own);
}

int run_size(const struct run *run)
{
    const struct job *first = run_first_job(run);

    return first && first->map ? first->map->rank_count : 0;
}

struct size_range run_size_range(const struct run *run)
{
    const struct run_spec *spec = run->request.spec;
    struct size_range range = {0};

    for (int i = 0; i < spec->program_count; i++) {
        int least = spec->request.programs[i].rank_count;

        range.least += least;
        range.most = slots_sum(range.most, MAX(least, spec->request.programs[i].most_ranks));
    }
    return range;
}

void ranks_in_state(const struct job *job, enum rank_state state, struct ints *ranks)
{
    for (int rank = 0; rank < job->map->rank_count; rank++)
        if (job->ranks[rank].state == state)
            *APPEND(ranks->items, ranks->count) = rank;
}

void ranks_awaited_in_init(const struct job *job, struct ints *ranks)
{
    if (job->map && (job->connected || job->spec.parent_waits))
        ranks_in_state(job, RANK_STARTED, ranks);
}

double seconds_in_init(const struct job *job)
{
    return job->request->context->now - (job->connected ? job->connected_since : job->since);
}

void ranks_at_barrier(const struct job *job, const struct barrier *barrier, bool entered,
                      struct ints *ranks)
{
    for (int rank = 0; rank < job->map->rank_count; rank++)
        if (barrier->has_entered[rank] == entered)
            *APPEND(ranks->items, ranks->count) = rank;
}

void collective_hosts(const struct collective *collective, bool entered, struct strv *hosts)
{
    for (int i = 0; i < collective->participant_count; i++)
        if (collective->participants[i].keeper && collective->participants[i].entered == entered)
            strv_add(hosts, collective->participants[i].keeper->host->name);
}

bool collective_involves(const struct collective *collective, const struct run *run)
{
    for (int i = 0; i < collective->participant_count; i++)
        if (collective->participants[i].keeper &&
            collective->participants[i].keeper->set == &run->request.keepers)
            return true;
    return false;
}
