#include "hnp/core/fetch.h"

#include <stdlib.h>

#include "hnp/core/job.h"
#include "hnp/core/post.h"

static bool has_nothing_to_give(const struct rank *rank)
{
    return rank->state == RANK_EXITED && !rank->has_connected;
}

void fetch_start(struct asker asker, const struct member *target)
{
    struct head *head = asker.post->run->head;
    struct job *job = table_get(&head->jobs_by_name, target->job);

    if (job == NULL || job->phase < JOB_STARTING || target->rank >= job->map->rank_count) {
        answer_status(&asker, REPLY_NOT_FOUND, "there is no such process");
        return;
    }
    post_introduce(asker.post, job);
    /* The description is all the data that a job as a whole has. */
    if (target->rank < 0) {
        answer_status(&asker, REPLY_OK, NULL);
        return;
    }
    struct post *owner = post_find(job->run, job_node(job, target->rank));
    if (owner == NULL || owner->ending || has_nothing_to_give(&job->ranks[target->rank])) {
        answer_status(&asker, REPLY_NOT_FOUND, "the process has exited");
        return;
    }
    struct fetch *fetch = xmalloc(sizeof *fetch);
    *fetch = (struct fetch){
        .asker = asker,
        .owner = owner,
        .id = next_id(&head->last_request),
        .job = job->number,
        .rank = target->rank,
        .since = head->now,
    };
    TAILQ_INSERT_TAIL(&head->fetches, fetch, siblings);
    post_send(owner, &(struct message){.type = MSG_FETCH, .id = fetch->id, .fetch = *target});
}

static void finish(struct fetch *fetch, enum reply_status status, struct bytes data)
{
    TAILQ_REMOVE(&fetch->owner->run->head->fetches, fetch, siblings);
    answer(&fetch->asker, (struct reply_message){.status = status}, data);
    free(fetch);
}

void fetch_answered(struct post *owner, const struct message *reply)
{
    EACH_SAFELY (fetch, &owner->run->head->fetches) {
        if (fetch->owner == owner && fetch->id == reply->id) {
            finish(fetch, reply->reply.status, reply->data);
            return;
        }
    }
}

void fetches_rank_gone(struct job *job, int rank)
{
    if (!has_nothing_to_give(&job->ranks[rank]))
        return;
    EACH_SAFELY (fetch, &job->run->head->fetches)
        if (fetch->owner->run == job->run && fetch->job == job->number && fetch->rank == rank)
            finish(fetch, REPLY_NOT_FOUND, (struct bytes){0});
}

void fetches_drop_post(struct post *post)
{
    EACH_SAFELY (fetch, &post->run->head->fetches)
        if (fetch->owner == post || fetch->asker.post == post)
            finish(fetch, REPLY_NOT_FOUND, (struct bytes){0});
}
