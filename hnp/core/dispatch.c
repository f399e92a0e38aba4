#include "hnp/core/dispatch.h"

#include "hnp/core/barrier.h"
#include "hnp/core/collective.h"
#include "hnp/core/fetch.h"
#include "hnp/core/job.h"
#include "hnp/core/names.h"
#include "hnp/core/output.h"
#include "hnp/core/post.h"
#include "hnp/core/preload.h"
#include "hnp/core/rank.h"
#include "hnp/core/run.h"
#include "hnp/core/spawn.h"

/* The job and ranks that a message speaks for. */
struct speaker {
    int job;
    const int *ranks;
    int rank_count;
};

static struct speaker speaker_of(const struct message *m)
{
    if (message_origin(m->type) == FROM_NO_JOB)
        return (struct speaker){.job = -1};
    if (m->type == MSG_BARRIER)
        return (struct speaker){m->from.job, m->barrier.ranks.items, m->barrier.ranks.count};
    return (struct speaker){m->from.job, &m->from.rank, message_origin(m->type) == FROM_RANK};
}

/* Sets `job` to NULL for one that has ended: what its ranks left behind may still speak. */
static int identify(const struct post *post, struct speaker speaker, struct job **job,
                    struct error *err)
{
    *job = job_find(post->run, speaker.job);
    if (speaker.job < 1 || speaker.job > post->run->last_job ||
        (*job && (*job)->phase < JOB_STARTING))
        return fail(err, "it spoke for job %d, which is not its own", speaker.job);
    for (int i = 0; *job && i < speaker.rank_count; i++) {
        int rank = speaker.ranks[i];

        if (rank < 0 || rank >= (*job)->map->rank_count || job_node(*job, rank) != post->node)
            return fail(err, "it spoke for rank %d of job %d, which is not its own", rank,
                        speaker.job);
    }
    return 0;
}

static int take_from_job(struct job *job, struct asker asker, const struct message *message,
                         struct error *err)
{
    switch (message->type) {
    case MSG_STARTED:
        return ranks_started(job, asker.post->node, &message->started.pids, err);
    case MSG_BARRIER:
        return barrier_enter(job, message, err);
    case MSG_START_FAILED:
        ranks_start_failed(job, message->from.rank, &message->start_failed);
        break;
    case MSG_RANK:
        rank_changed(job, message->from.rank, &message->rank);
        break;
    case MSG_ABORT:
        rank_aborted(job, message->from.rank, &message->abort);
        break;
    case MSG_LOG:
        output_log(job->run, &message->log);
        break;
    case MSG_GET:
        barrier_get(job, message->from.rank, &message->keys, &asker);
        break;
    case MSG_SPAWN:
        spawn_begin(job, message, asker);
        break;
    case MSG_PUBLISH:
        names_publish(job, message->from.rank, &message->publish, asker);
        break;
    case MSG_LOOKUP:
        names_lookup(job, message->from.rank, &message->keys, asker);
        break;
    default:
        names_unpublish(job, message->from.rank, &message->keys, asker);
    }
    return 0;
}

static void take_reply(struct post *post, const struct message *reply)
{
    if (reply->id == 0 || reply->id != post->awaited_reply) {
        fetch_answered(post, reply);
        return;
    }
    post->awaited_reply = 0;
    if (post->run->options->mode == MODE_CHECK)
        message_copy(reply, &post->probe);
    else
        preload_answered(post, &reply->reply);
}

static void take_done(struct post *post, const struct done_message *done)
{
    if (post->ending && done->text == NULL && run_seat(post->run, post->node)->in_use == 0) {
        struct run *run = post->run;
        struct node *node = post->node;

        post_close(post);
        EACH_SAFELY (job, &run->jobs)
            ranks_lose_host(job, node, "its keeper ended");
        return;
    }
    run_host_lost(post->run, post->node, done->text ? done->text : "its keeper ended");
}

static int take_message(struct post *post, const struct message *message, struct error *err)
{
    struct asker asker = {post, message->id};
    struct speaker speaker = speaker_of(message);
    struct job *job;

    if (message->type == MSG_LOG && speaker.job == 0) { /* the keeper's own */
        output_log(post->run, &message->log);
    } else if (speaker.job >= 0) {
        if (identify(post, speaker, &job, err) < 0)
            return -1;
        if (job)
            return take_from_job(job, asker, message, err);
        if (message->id)
            answer_status(&asker, REPLY_FAILED, "the job has ended");
    } else if (message->type == MSG_COLLECTIVE) {
        return collective_enter(asker, message, err);
    } else if (message->type == MSG_FETCH) {
        fetch_start(asker, &message->fetch);
    } else if (message->type == MSG_CREDIT) {
        input_taken(post, message->credit.bytes);
    } else if (message->type == MSG_REPLY) {
        take_reply(post, message);
    } else if (message->type == MSG_DRAINED) {
        post->plans_drained = message->drained.plans;
    } else if (message->type == MSG_DONE) {
        take_done(post, &message->done);
    } else {
        return fail(err, "it sent an unexpected %s message", message_name(message->type));
    }
    return 0;
}

static int take_frame(struct post *post, const struct frame *frame, struct error *err)
{
    struct message message;
    struct job *job;

    if (frame->kind != FRAME_MESSAGE) {
        if (identify(post, (struct speaker){frame->job, &frame->rank, 1}, &job, err) < 0)
            return -1;
        return output_forward(post, frame, err);
    }
    head_stir(post->run->head);
    if (message_from_frame(frame, &message, err) < 0)
        return -1;
    int result = take_message(post, &message, err);
    message_release(&message);
    return result;
}

int dispatch_frame(struct node *node, const struct frame *frame, struct error *err)
{
    struct run *run;

    if (frame->kind == FRAME_STDIN || frame->run < 0 || frame->run > node->head->last_run)
        return fail(err, "it sent a frame for a run that is not its own");
    TAILQ_FOREACH (run, &node->head->runs, siblings)
        if (run->id == frame->run && post_find(run, node))
            return take_frame(post_find(run, node), frame, err);
    /* A keeper that was given up on needs credit to finish. */
    if (frame->kind != FRAME_MESSAGE)
        output_credit(node, frame->run, frame->kind, (int)frame->data.size);
    return 0;
}
