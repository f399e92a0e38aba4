#include "hnp/report/facts.h"

const char *node_state_name(const struct node *node)
{
    if (node->state == NODE_UP)
        return node->leaving ? "leaving" : "up";
    return node->problem ? "down" : "connecting";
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
        [JOB_CONNECTING] = "connecting", [JOB_QUEUED] = "queued",   [JOB_LOADING] = "preloading",
        [JOB_STARTING] = "starting",     [JOB_RUNNING] = "running",
    };

    return job->doomed ? "ending" : names[job->phase];
}

const struct strv *job_argv(const struct job *job)
{
    return job->spawned ? &job->spawn.spawn.programs[0].argv : &job->programs[0].argv;
}

bool node_is_shown(const struct node *node)
{
    return node->member || node->link || (node->claims && !node->leaving);
}

int node_slots(const struct node *node)
{
    const struct run *run;

    if (node->topology == NULL)
        return 0;
    bool is_clusters = node->member || node->leaving;
    int slots = is_clusters ? host_slots_count(&node->slots, node->topology) : 0;
    TAILQ_FOREACH (run, &node->head->runs, siblings) {
        const struct share *share =
            node->index < run->seat_count ? &run->seats[node->index].share : NULL;

        if (share && is_clusters)
            slots += share->added;
        else if (share && share->listed)
            slots += host_slots_count(&share->slots, node->topology);
    }
    return slots;
}

void ranks_in_state(const struct job *job, enum rank_state state, struct ints *ranks)
{
    for (int rank = 0; rank < job->map->rank_count; rank++)
        if (job->ranks[rank].state == state)
            *APPEND(ranks->items, ranks->count) = rank;
}

void ranks_awaited_in_init(const struct job *job, struct ints *ranks)
{
    if (job->map && (job->connected || job->parent_waits))
        ranks_in_state(job, RANK_STARTED, ranks);
}

double seconds_in_init(const struct job *job)
{
    return job->run->head->now - (job->connected ? job->connected_since : job->since);
}

void ranks_at_barrier(const struct job *job, bool entered, struct ints *ranks)
{
    for (int rank = 0; rank < job->map->rank_count; rank++)
        if (job->ranks[rank].in_barrier == entered)
            *APPEND(ranks->items, ranks->count) = rank;
}

void collective_hosts(const struct collective *collective, bool entered, struct strv *hosts)
{
    for (int i = 0; i < collective->party_count; i++)
        if (collective->parties[i].post && collective->parties[i].entered == entered)
            strv_add(hosts, collective->parties[i].post->node->name);
}

bool collective_involves(const struct collective *collective, const struct run *run)
{
    for (int i = 0; i < collective->party_count; i++)
        if (collective->parties[i].post && collective->parties[i].post->run == run)
            return true;
    return false;
}
