#include "hnp/launch/survival.h"

#include "util/status.h"

static bool awaits_meeting(const struct job *job)
{
    return job->spawned && job->spec.parent_waits && !job->has_met_parent && !job_is_killing(job);
}

static void end_children(struct job *parent, int rank, const char *why)
{
    EACH (job, &parent->run->jobs)
        if (awaits_meeting(job) && job->spawn.from.job == parent->number &&
            job->spawn.from.rank == rank)
            job_refuse(job, STATUS_FAILED, "%s", why);
}

static void end_spawn(struct job *job, struct exchange *exchange)
{
    struct job *parent = run_find_job(job->run, job->spawn.from.job);

    if (parent && job->phase == JOB_RUNNING)
        names_fail_wait(&exchange->names, parent, job->spawn.from.rank);
    job_refuse(job, STATUS_FAILED, "one of the children died in starting");
}

static void announce(const struct job *job, struct ints dead)
{
    EACH_KEEPER (keeper, &job->request->keepers)
        if (table_get(&keeper->told, job->name))
            keeper_ref_send(keeper,
                            &(struct message){.type = MSG_DEATH, .death = {job->name, dead}});
}

void survival_ranks_gone(struct job *job, struct exchange *exchange, const struct ints *ranks)
{
    if (!job->request->spec->survives || job->request->killed || ranks->count == 0)
        return;
    const struct rank *first = &job->ranks[ranks->items[0]];

    if (!first->left_in_order && (first->status || first->has_connected)) {
        announce(job, *ranks);
        if (awaits_meeting(job))
            end_spawn(job, exchange);
    }
    for (int i = 0; i < ranks->count; i++)
        end_children(job, ranks->items[i], "it is gone");
}

void survival_before_spawn(struct job *parent, int rank)
{
    if (!parent->request->spec->survives)
        return;
    end_children(parent, rank, "it has given up on them");
    job_set_lost_children(parent, rank, false);
}
