#include "hnp/exchange/modex.h"

#include <stdlib.h>

#include "hnp/run/plan.h"
#include "util/alloc.h"

struct rank_copy {
    TAILQ_ENTRY(rank_copy) siblings;
    const struct run *run;
    char *key;
    struct bytes data;
};

void modex_init(struct modex *modex, const struct table *all_jobs)
{
    modex->all_jobs = all_jobs;
    TAILQ_INIT(&modex->fetches);
    TAILQ_INIT(&modex->copies);
}

/* libpmix would wait for ever for the data of a rank that died before it gave any. */
static bool has_nothing_to_give(const struct job *job, int number)
{
    const struct rank *rank = &job->ranks[number];

    return rank->state == RANK_EXITED &&
           (!rank->has_connected || (job->request->spec->survives && !rank->left_in_order));
}

static char *key_of(const char *job, int rank)
{
    return xasprintf("%s %d", job, rank);
}

static struct rank_copy *find_copy(const struct modex *modex, const char *job, int rank)
{
    CLEANUP_FREE char *key = key_of(job, rank);

    return table_get(&modex->copies_by_rank, key);
}

static void drop_copy(struct modex *modex, struct rank_copy *copy)
{
    if (copy == NULL)
        return;
    TAILQ_REMOVE(&modex->copies, copy, siblings);
    table_remove(&modex->copies_by_rank, copy->key);
    free(copy->key);
    free((char *)copy->data.start);
    free(copy);
}

static void keep_copy(struct modex *modex, const struct job *job, int rank, struct bytes data)
{
    struct rank_copy *copy = xmalloc(sizeof *copy);

    drop_copy(modex, find_copy(modex, job->name, rank));
    *copy = (struct rank_copy){.run = job->run,
                               .key = key_of(job->name, rank),
                               .data = {xmemdup(data.start, data.size), data.size}};
    TAILQ_INSERT_TAIL(&modex->copies, copy, siblings);
    table_put(&modex->copies_by_rank, copy->key, copy);
}

static void answer_for_gone(const struct modex *modex, struct asker *asker, const char *job,
                            int rank, const char *why)
{
    const struct rank_copy *copy = find_copy(modex, job, rank);

    if (copy)
        answer(asker, (struct message){.data = copy->data});
    else
        answer_status(asker, REPLY_NOT_FOUND, why);
}

static void on_reply(void *owner, const struct message *reply)
{
    CLEANUP_FREE struct fetch *fetch = owner;
    struct modex *modex = fetch->modex;
    const struct job *job = run_find_job(fetch->run, fetch->job);

    if (fetch->asker.keeper)
        TAILQ_REMOVE(&modex->fetches, fetch, siblings);
    if (reply->status != REPLY_OK)
        answer_for_gone(modex, &fetch->asker, job ? job->name : "", fetch->rank, NULL);
    else if (fetch->asker.keeper)
        answer(&fetch->asker, (struct message){.data = reply->data});
    else if (job)
        keep_copy(modex, job, fetch->rank, reply->data);
}

static void give_up(struct fetch *fetch)
{
    call_cancel(&fetch->call);
    on_reply(fetch, &(struct message){.status = REPLY_NOT_FOUND});
}

static void ask_owner(struct modex *modex, struct asker asker, const struct job *job, int rank)
{
    struct fetch *fetch = xmalloc(sizeof *fetch);

    *fetch = (struct fetch){
        .modex = modex,
        .asker = asker,
        .run = job->run,
        .job = job->number,
        .rank = rank,
        .since = job->request->context->now,
    };
    if (asker.keeper)
        TAILQ_INSERT_TAIL(&modex->fetches, fetch, siblings);
    call(&fetch->call, &job_keeper(job, job->map->ranks[rank].host)->peer,
         &(struct message){.type = MSG_FETCH, .fetch = {job->name, rank}}, NO_DEADLINE, on_reply,
         fetch);
}

void modex_rank_connected(struct modex *modex, const struct job *job, int rank)
{
    if (job->request->spec->survives)
        ask_owner(modex, (struct asker){0}, job, rank);
}

void modex_fetch(struct modex *modex, struct asker asker, const struct member *target)
{
    struct job *job = table_get(modex->all_jobs, target->job);

    if (job == NULL || job->phase < JOB_STARTING || target->rank >= job->map->rank_count) {
        answer_for_gone(modex, &asker, target->job, target->rank, "there is no such process");
        return;
    }
    plan_introduce(asker.keeper, job);
    /* The description is all the data that a job as a whole has. */
    if (target->rank < 0) {
        answer_status(&asker, REPLY_OK, NULL);
        return;
    }
    struct keeper_ref *owner = job_keeper(job, job->map->ranks[target->rank].host);
    if (owner == NULL || owner->ending || has_nothing_to_give(job, target->rank))
        answer_for_gone(modex, &asker, job->name, target->rank, "the process has exited");
    else
        ask_owner(modex, asker, job, target->rank);
}

void modex_rank_gone(struct modex *modex, const struct job *job, int rank)
{
    if (modex->copies_by_rank.count && job->ranks[rank].left_in_order)
        drop_copy(modex, find_copy(modex, job->name, rank));
    if (!has_nothing_to_give(job, rank))
        return;
    EACH (fetch, &modex->fetches)
        if (fetch->run == job->run && fetch->job == job->number && fetch->rank == rank)
            give_up(fetch);
}

void modex_drop_keeper(struct modex *modex, const struct keeper_ref *keeper)
{
    EACH (fetch, &modex->fetches)
        if (fetch->asker.keeper == keeper)
            give_up(fetch);
}

void modex_drop_run(struct modex *modex, const struct run *run)
{
    EACH (copy, &modex->copies)
        if (copy->run == run)
            drop_copy(modex, copy);
}
