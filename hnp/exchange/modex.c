#include "hnp/exchange/modex.h"

#include <stdlib.h>

#include "hnp/run/plan.h"

void modex_init(struct modex *modex, const struct table *all_jobs)
{
    modex->all_jobs = all_jobs;
    TAILQ_INIT(&modex->fetches);
}

static bool has_nothing_to_give(const struct rank *rank)
{
    return rank->state == RANK_EXITED && !rank->has_connected;
}

void modex_fetch(struct modex *modex, struct asker asker, const struct member *target)
{
    struct job *job = table_get(modex->all_jobs, target->job);

    if (job == NULL || job->phase < JOB_STARTING || target->rank >= job->map->rank_count) {
        answer_status(&asker, REPLY_NOT_FOUND, "there is no such process");
        return;
    }
    plan_introduce(asker.keeper, job);
    /* The description is all the data that a job as a whole has. */
    if (target->rank < 0) {
        answer_status(&asker, REPLY_OK, NULL);
        return;
    }
    struct keeper_ref *owner = job_keeper(job, job->map->ranks[target->rank].host);
    if (owner == NULL || owner->ending || has_nothing_to_give(&job->ranks[target->rank])) {
        answer_status(&asker, REPLY_NOT_FOUND, "the process has exited");
        return;
    }
    struct fetch *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct fetch){
        .asker = asker,
        .owner = owner,
        .id = context_next_id(job->request->context),
        .run = job->run,
        .job = job->number,
        .rank = target->rank,
        .since = job->request->context->now,
    };
    TAILQ_INSERT_TAIL(&modex->fetches, fetch, siblings);
    keeper_ref_send(owner, &(struct message){.type = MSG_FETCH, .id = fetch->id, .fetch = *target});
}

static void finish(struct modex *modex, struct fetch *fetch, enum reply_status status,
                   struct bytes data)
{
    TAILQ_REMOVE(&modex->fetches, fetch, siblings);
    answer(&fetch->asker, (struct reply_message){.status = status}, data);
    free(fetch);
}

void modex_take_reply(struct modex *modex, struct keeper_ref *owner, const struct message *reply)
{
    EACH (fetch, &modex->fetches) {
        if (fetch->owner == owner && fetch->id == reply->id) {
            finish(modex, fetch, reply->reply.status, reply->data);
            return;
        }
    }
}

void modex_rank_gone(struct modex *modex, const struct job *job, int rank)
{
    if (!has_nothing_to_give(&job->ranks[rank]))
        return;
    EACH (fetch, &modex->fetches)
        if (fetch->run == job->run && fetch->job == job->number && fetch->rank == rank)
            finish(modex, fetch, REPLY_NOT_FOUND, (struct bytes){0});
}

void modex_drop_keeper(struct modex *modex, const struct keeper_ref *keeper)
{
    EACH (fetch, &modex->fetches)
        if (fetch->owner == keeper || fetch->asker.keeper == keeper)
            finish(modex, fetch, REPLY_NOT_FOUND, (struct bytes){0});
}
