#include "hnp/launch/survival.h"

#include "util/status.h"

static bool awaits_meeting(const struct job *job)
{
    return job->spawned && job->spec.parent_waits && !job->has_met_parent && !job->request->killed;
}

bool survival_is_on(const struct request *request)
{
    return (request->spec->survives || request->spec->keep_going) && !request->killed;
}

bool survival_awaits_meeting(const struct job *job)
{
    return survival_is_on(job->request) && awaits_meeting(job);
}

static bool is_child_of(const struct job *job, const struct job *parent, int rank)
{
    return job->spawned && job->spawn.from.job == parent->number && job->spawn.from.rank == rank;
}

static void end_children(struct job *job, const char *why)
{
    job_refuse(job, STATUS_FAILED, "%s", why);
    job->has_met_parent = true;
}

/* In any run: ends the not yet connected children of a job that has been killed. */
static void end_grandchildren(const struct job *ended)
{
    EACH (job, &ended->run->jobs)
        if (awaits_meeting(job) && job->spawn.from.job == ended->number)
            end_children(job, "it has been ended");
}

/* After the first exchange of names, only a parent under --with-ft is sure to return an error. Any
 * other can stay in libpmix's connect, and Open MPI 4 repeats a failed exchange for ever. */
void survival_check_meeting(struct job *job, struct exchange *exchange)
{
    bool was_answered = job->parent.keeper == NULL;

    if (job->killed && job->map)
        end_grandchildren(job);
    if (job->killed && was_answered && survival_is_on(job->request))
        names_close_port(&exchange->names, job);
    if (!survival_awaits_meeting(job))
        return;
    struct job *parent = run_find_job(job->run, job->spawn.from.job);

    if (parent == NULL || parent->ranks[job->spawn.from.rank].state == RANK_EXITED)
        end_children(job, "it is gone");
    else if (job->killed && job->names_read && !job->request->spec->survives)
        job_fail_parent(parent, job->spawn.from.rank);
}

static void announce_deaths(const struct job *job, struct ints dead)
{
    struct message death = {.type = MSG_DEATH, .death = {job->name, dead}};

    EACH_KEEPER (keeper, &job->request->keepers)
        if (table_get(&keeper->told, job->name))
            peer_send(&keeper->peer, &death);
}

/* Two sides that count as having met may still have a few names to swap. */
static void close_ports(struct job *job, struct names *names, const struct ints *dead)
{
    names_close_port(names, job);
    EACH (children, &job->run->jobs)
        for (int i = 0; children->has_met_parent && i < dead->count; i++)
            if (is_child_of(children, job, dead->items[i]))
                names_close_port(names, children);
}

bool survival_fail_spawn(struct job *job)
{
    if (!survival_awaits_meeting(job))
        return false;
    job_refuse(job, STATUS_FAILED, "one of the children died in starting");
    return true;
}

void survival_ranks_gone(struct job *job, struct exchange *exchange, const struct ints *ranks)
{
    const struct rank *first = ranks->count ? &job->ranks[ranks->items[0]] : NULL;

    if (!first || first->left_in_order || (first->status == 0 && !first->has_connected))
        return;
    if (job->request->spec->survives && !job->request->killed)
        announce_deaths(job, *ranks);
    survival_fail_spawn(job);
    if (survival_is_on(job->request))
        close_ports(job, &exchange->names, ranks);
}

/* Not done under --keep-going, where another thread of the rank may still wait for its children. */
void survival_before_spawn(struct job *parent, int rank)
{
    if (!parent->request->spec->survives)
        return;
    EACH (job, &parent->run->jobs)
        if (survival_awaits_meeting(job) && is_child_of(job, parent, rank))
            end_children(job, "it has given up on them");
}
