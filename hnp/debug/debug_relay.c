#include "hnp/debug/debug_relay.h"

#include "hnp/run/job.h"
#include "util/status.h"

static struct run *run_of_target(const struct request *request)
{
    return run_with_id(request->list, request->spec->target);
}

static struct keeper_ref *keeper_of(const struct debug_relay *relay, const struct request *request)
{
    const struct run *run = run_of_target(request);

    return run && relay->host ? keepers_find_active(&run->request.keepers, relay->host) : NULL;
}

/* Job 0 is the oldest, which after a restart is not job 1. */
static struct host *find_rank(const struct run *run, struct sender *who, struct error *err)
{
    const struct job *job = !run       ? NULL
                            : who->job ? run_find_job(run, who->job)
                                       : TAILQ_FIRST(&run->jobs);

    if (job == NULL || job->phase < JOB_STARTING)
        error_set(err, "that job is not running; see muster --status");
    else if (who->rank >= job->map->rank_count)
        error_set(err, "there is no rank %d; the last is %d", who->rank, job->map->rank_count - 1);
    else if (job->ranks[who->rank].state == RANK_EXITED)
        error_set(err, "%s has exited", format_rank(job, who->rank).text);
    else if (host_has_old_daemon(job_host_of(job, who->rank)))
        error_set(err, "the muster on %s is too old for --debug",
                  job_host_of(job, who->rank)->name);
    else {
        who->job = job->number;
        return job_host_of(job, who->rank);
    }
    return NULL;
}

void debug_relay_from_client(struct debug_relay *relay, struct request *request,
                             const struct frame *frame)
{
    struct message message = {0};
    struct error err;

    context_wake(request->context);
    if (frame->kind != FRAME_MESSAGE || message_from_frame(frame, &message, &err) < 0 ||
        message.type != (relay->id ? MSG_TERMINAL : MSG_DEBUG)) {
        request_fail(request, STATUS_REFUSED, "the client broke the protocol");
    } else if (relay->id == 0) {
        relay->id = context_next_id(request->context);
        relay->host = find_rank(run_of_target(request), &message.debug.target, &err);
        if (relay->host == NULL)
            request_fail(request, STATUS_REFUSED, "%s", err.text);
    }
    message.id = relay->id;
    if (!request->killed && keeper_of(relay, request))
        keeper_ref_send(keeper_of(relay, request), &message);
    message_release(&message);
}

void debug_relay_from_keeper(struct debug_relay *relay, struct request *request,
                             const struct message *message)
{
    const struct run *run = run_of_target(request);

    client_tell(&request->client, message);
    if (!message->terminal.is_over)
        return;
    relay->is_over = true;
    if (run && !run->request.killed && !run->request.closing)
        request_set_status(request, message->terminal.status);
    else
        client_say(&request->client, "the job is over");
}

bool debug_relay_advance(struct debug_relay *relay, struct request *request)
{
    struct keeper_ref *keeper = keeper_of(relay, request);

    if (keeper && relay->host->is_reconnecting)
        request_fail(request, STATUS_HOST_LOST,
                     "%s: its link is broken; gdb ends when that is restored", relay->host->name);
    if (request->killed && keeper)
        keeper_ref_send(
            keeper,
            &(struct message){.type = MSG_TERMINAL, .id = relay->id, .terminal.is_over = true});
    if (request->killed || relay->is_over)
        return false;
    if (keeper || (relay->id == 0 && run_of_target(request)))
        return true;
    if (relay->host && relay->host->problem)
        request_fail(request, STATUS_HOST_LOST, "%s: %s", relay->host->name, relay->host->problem);
    else
        client_say(&request->client, "the job is over");
    return false;
}
