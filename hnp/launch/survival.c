#include "hnp/launch/survival.h"

#include "util/status.h"

static bool awaits_meeting(const struct job *job)
{
    return job->spawned && job->spec.parent_waits && !job->has_met_parent && !job->request->killed;
}

bool survival_awaits_meeting(const struct job *job)
{
    return (job->request->spec->survives || job->request->spec->keep_going) && awaits_meeting(job);
}

static void end_children(struct job *job, const char *why)
{
    job_refuse(job, STATUS_FAILED, "%s", why);
    job_note_meeting(job);
}

/* In any run, the children of a spawn that fails may have begun a spawn of their own. */
static void end_grandchildren(const struct job *ended)
{
    EACH (job, &ended->run->jobs)
        if (awaits_meeting(job) && job->spawn.from.job == ended->number)
            end_children(job, "it has been ended");
}

void survival_check_meeting(struct job *job, struct exchange *exchange)
{
    if (job->killed && job->map)
        end_grandchildren(job);
    if (!survival_awaits_meeting(job))
        return;
    struct job *parent = run_find_job(job->run, job->spawn.from.job);
    bool was_answered = job->parent.keeper == NULL;

    if (parent == NULL || parent->ranks[job->spawn.from.rank].state == RANK_EXITED) {
        end_children(job, "it is gone");
    } else if (job_is_killing(job) && was_answered) {
        names_fail_wait(&exchange->names, parent, job->spawn.from.rank);
        job_note_meeting(job);
    }
}

static void announce(const struct job *job, struct ints dead)
{
    EACH_KEEPER (keeper, &job->request->keepers)
        if (table_get(&keeper->told, job->name))
            keeper_ref_send(keeper,
                            &(struct message){.type = MSG_DEATH, .death = {job->name, dead}});
}

void survival_ranks_gone(struct job *job, const struct ints *ranks)
{
    const struct rank *first = ranks->count ? &job->ranks[ranks->items[0]] : NULL;

    if (!first || first->left_in_order || (first->status == 0 && !first->has_connected))
        return;
    if (job->request->spec->survives && !job->request->killed)
        announce(job, *ranks);
    if (survival_awaits_meeting(job))
        job_refuse(job, STATUS_FAILED, "one of the children died in starting");
}

/* Under --keep-going, another thread of the rank may still be waiting for them. */
void survival_before_spawn(struct job *parent, int rank)
{
    EACH (job, &parent->run->jobs)
        if (survival_awaits_meeting(job) && job->spawn.from.job == parent->number &&
            job->spawn.from.rank == rank &&
            (parent->request->spec->survives || job_is_killing(job)))
            end_children(job, "it has given up on them");
    job_set_lost_children(parent, rank, false);
}
