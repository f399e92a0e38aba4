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
static struct host *find_rank(const struct run *run, struct packet *who, struct error *err)
{
    const struct job *job = !run       ? NULL
                            : who->job ? run_find_job(run, who->job)
                                       : TAILQ_FIRST(&run->jobs);

    if (job == NULL || job->phase < JOB_STARTING)
        error_set(err, "that job is not running; see muster --status");
    else if (who->rank < 0 || who->rank >= job->map->rank_count)
        error_set(err, "there is no rank %d; the last is %d", who->rank, job->map->rank_count - 1);
    else if (job->ranks[who->rank].state == RANK_EXITED)
        error_set(err, "%s has exited", format_rank(job, who->rank).text);
    else {
        who->job = job->number;
        return job_host_of(job, who->rank);
    }
    return NULL;
}

void debug_relay_from_client(struct debug_relay *relay, struct request *request,
                             const struct frame *frame)
{
    struct packet packet;
    struct error err;

    context_wake(request->context);
    if (packet_from_frame(frame, &packet, &err) < 0 ||
        (packet.type == PACKET_OPEN) != (relay->id == 0)) {
        request_fail(request, STATUS_REFUSED, "the client broke the protocol");
    } else if (relay->id == 0) {
        relay->id = (uint32_t)context_next_id(request->context);
        relay->host = find_rank(run_of_target(request), &packet, &err);
        if (relay->host == NULL)
            request_fail(request, STATUS_REFUSED, "%s", err.text);
    }
    packet.stream = relay->id;
    if (!request->killed && keeper_of(relay, request))
        peer_send_packet(&keeper_of(relay, request)->peer, &packet);
}

void debug_relay_from_keeper(struct debug_relay *relay, struct request *request,
                             const struct packet *packet)
{
    const struct run *run = run_of_target(request);
    struct packet passed = *packet;

    passed.stream = 0;
    peer_send_packet(&request->client.peer, &passed);
    if (packet->type != PACKET_CLOSE)
        return;
    context_wake(request->context);
    if (packet->data.size)
        client_say(&request->client, "cannot start gdb: %.*s", (int)packet->data.size,
                   packet->data.start);
    relay->is_over = true;
    if (run && !run->request.killed && !run->request.closing)
        request_set_status(request, (uint8_t)packet->value);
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
        peer_send_packet(&keeper->peer,
                         &(struct packet){PACKET_CLOSE, FRAME_TERMINAL, .stream = relay->id});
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
