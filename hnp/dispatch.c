#include "hnp/dispatch.h"

#include <stdlib.h>

#include "hnp/commands/command.h"
#include "hnp/launch/attempts.h"
#include "hnp/launch/ranks.h"
#include "hnp/launch/spawn.h"
#include "hnp/network/relay.h"
#include "hnp/report/network.h"
#include "util/status.h"

/* Frees the request's keeper on the host, if it has one, and ends what was left there. */
static void drop_keeper(struct hnp *hnp, struct request *request, struct host *host,
                        const char *why, bool in_order)
{
    struct keeper_ref *keeper = keepers_find(&request->keepers, host);
    struct run *run = run_of(request);
    bool was_ending = keeper && keeper->ending;

    if (keeper && run)
        remains_note(run, keeper, in_order);
    if (keeper)
        keeper_ref_lose(keeper, in_order);
    if (keeper && run) {
        rank_commands_drop_keeper(&hnp->rank_commands, keeper);
        collection_drop_keeper(&run->collection, keeper, was_ending);
        if (!request->closing)
            relay_drop_keeper(keeper);
        exchange_drop_keeper(&hnp->exchange, keeper);
        EACH (job, &run->jobs)
            if (job->parent.keeper == keeper)
                job->parent.keeper = NULL;
    }
    if (keeper)
        keeper_ref_free(keeper);
    if (run)
        EACH (job, &run->jobs)
            ranks_lose_host(job, &hnp->exchange, host, why);
}

void dispatch_keeper_lost(struct hnp *hnp, struct request *request, struct host *host,
                          const char *why)
{
    const struct keeper_ref *keeper = keepers_find(&request->keepers, host);
    const struct run *run = run_of(request);

    if (keeper == NULL && !(run && share_is_listed(&ledger_get(&run->ledger, host)->share)))
        return;
    if (ranks_on_host(request, host) == 0 && !request->killed) {
        bool loses_output = keeper && keeper->plans_drained != keeper->plans;

        if (loses_output && !keeper->is_outdated)
            request_set_status(request, STATUS_HOST_LOST);
        client_say(&request->client, "%s: %s; %s", host->name, why,
                   !loses_output   ? "no rank was running there"
                   : keeper->spool ? "its ranks had exited, but their last output has not come"
                                   : "its ranks had exited, but their last output is lost");
    }
    drop_keeper(hnp, request, host, why, false);
}

void dispatch_release_keeper(struct hnp *hnp, struct request *request, struct keeper_ref *keeper)
{
    if (request->closing && keeper_ref_is_as_good_as_done(keeper))
        drop_keeper(hnp, request, keeper->host, "its keeper ended", true);
}

static void on_host_lost(void *owner, struct host *host)
{
    struct hnp *hnp = owner;

    EACH (request, &hnp->requests.all) {
        if (run_of(request))
            attempt_note_loss(run_of(request), host);
        dispatch_keeper_lost(hnp, request, host, host->problem);
    }
}

static void on_host_news(void *owner, struct host *host, const char *text)
{
    struct hnp *hnp = owner;

    EACH (request, &hnp->requests.all)
        if (keepers_find(&request->keepers, host))
            client_say(&request->client, "%s", text);
}

static void on_host_merged(void *owner, struct host *alias)
{
    struct hnp *hnp = owner;

    EACH (request, &hnp->requests.all)
        if (run_of(request))
            ledger_merge(&run_of(request)->ledger, alias);
}

/* Where a frame came from. */
struct source {
    struct hnp *hnp;
    struct request *request;
    struct keeper_ref *keeper;
};

/* Checks that the job and the ranks are the sender's. Sets `job` to NULL if the job has ended,
 * since processes that its ranks left behind may still send. */
static int identify(const struct source *from, int number, const int *ranks, int rank_count,
                    struct job **job, struct error *err)
{
    const struct run *run = run_of(from->request);

    *job = run ? run_find_job(run, number) : NULL;
    if (!run || number < 1 || number > run->last_job || (*job && (*job)->phase < JOB_STARTING))
        return fail(err, "it spoke for job %d, which is not its own", number);
    for (int i = 0; *job && i < rank_count; i++)
        if (ranks[i] < 0 || ranks[i] >= (*job)->map->rank_count ||
            job_host_of(*job, ranks[i]) != from->keeper->host)
            return fail(err, "it spoke for rank %d of job %d, which is not its own", ranks[i],
                        number);
    return 0;
}

static void list_jobs(const struct run *run, struct asker asker)
{
    struct text names;
    FILE *out = text_open(&names);

    EACH (job, &run->jobs)
        if (job->name)
            fprintf(out, "%s%s", ftell(out) ? "," : "", job->name);
    answer(&asker, (struct message){.text = {text_close(&names)}});
    free(names.bytes);
}

static int route_to_job(struct exchange *exchange, struct job *job, struct asker asker,
                        const struct message *message, struct error *err)
{
    switch (message->type) {
    case MSG_BARRIER:
        return barrier_enter(&exchange->barriers, job, message, err);
    case MSG_RANK:
        rank_changed(job, exchange, message->from.rank, &message->rank);
        break;
    case MSG_ABORT:
        rank_aborted(job, message->from.rank, &message->abort);
        break;
    case MSG_LOG:
        client_log(&job->request->client, &message->log);
        break;
    case MSG_GET:
        barrier_get(&exchange->barriers, job, message, asker);
        break;
    case MSG_SPAWN:
        spawn_begin(job, message, asker);
        break;
    case MSG_PUBLISH:
        names_publish(&exchange->names, job, message, asker);
        break;
    case MSG_LOOKUP:
        names_lookup(&exchange->names, job, message, asker);
        break;
    default:
        names_unpublish(&exchange->names, job, message, asker);
    }
    return 0;
}

static int take_from_job(const struct source *from, const struct message *message,
                         struct error *err)
{
    struct asker asker = {from->keeper, message->type, message->id};
    bool is_barrier = message->type == MSG_BARRIER;
    const int *ranks = is_barrier ? message->barrier.ranks.items : &message->from.rank;
    int count =
        is_barrier ? message->barrier.ranks.count : message_origin(message->type) == FROM_RANK;
    struct job *job;

    if (identify(from, message->from.job, ranks, count, &job, err) < 0)
        return -1;
    if (job)
        return route_to_job(&from->hnp->exchange, job, asker, message, err);
    if (message->id)
        answer_status(&asker, REPLY_FAILED, "the job has ended");
    return 0;
}

static void take_terminal(const struct source *from, const struct packet *packet)
{
    EACH (request, &from->hnp->requests.all) {
        struct debug_relay *relay =
            request->kind == REQUEST_DEBUG ? &command_of(request)->debug : NULL;

        if (relay && relay->id == packet->stream && relay->host == from->keeper->host)
            debug_relay_from_keeper(relay, request, packet);
    }
}

static void take_drained(const struct source *from, const struct drained_message *drained)
{
    keeper_ref_drained(from->keeper, drained);
    dispatch_release_keeper(from->hnp, from->request, from->keeper);
}

static void take_done(const struct source *from, const char *how_it_died)
{
    struct host *host = from->keeper->host;
    bool is_orderly = from->keeper->ending && !how_it_died && !ranks_on_host(from->request, host);
    const char *why = how_it_died ? how_it_died : "its keeper ended";

    if (is_orderly)
        drop_keeper(from->hnp, from->request, host, why, true);
    else
        dispatch_keeper_lost(from->hnp, from->request, host, why);
}

static int take_message(void *source, struct message *message, struct error *err)
{
    const struct source *from = source;
    struct exchange *exchange = &from->hnp->exchange;
    struct asker asker = {from->keeper, message->type, message->id};

    if (message->type == MSG_LOG && message->from.job == 0) /* the keeper's own */
        client_log(&from->request->client, &message->log);
    else if (message_origin(message->type) != FROM_NO_JOB)
        return take_from_job(from, message, err);
    else if (message->type == MSG_COLLECTIVE && run_of(from->request))
        return collectives_enter(&exchange->collectives, asker, message, err);
    else if (message->type == MSG_FETCH && run_of(from->request))
        modex_fetch(&exchange->modex, asker, &message->fetch);
    else if (message->type == MSG_LIST_JOBS && run_of(from->request))
        list_jobs(run_of(from->request), asker);
    else if (message->type == MSG_COMMAND && run_of(from->request))
        rank_command_take(&from->hnp->rank_commands, run_of(from->request), exchange, asker,
                          &message->query);
    else if (message->type == MSG_DRAINED)
        take_drained(from, &message->drained);
    else if (message->type == MSG_HOME)
        keeper_ref_note_home(from->keeper, message->drained.plans);
    else if (message->type == MSG_NOTE)
        client_say(&from->request->client, "%s: %s", from->keeper->host->name, message->text.text);
    else if (message->type == MSG_DONE)
        take_done(from, message->done.text);
    else
        return fail(err, "it sent an unexpected %s message", message_name(message->type));
    return 0;
}

static int serve_mount(const struct run *run, struct keeper_ref *keeper, struct error *err)
{
    const struct hnp_io *io = &run->request.context->io;

    if (!run->request.spec->mounts || run->mirror.directory == NULL)
        return fail(err, "it asked for a mount that the run does not offer");
    keeper->has_mount = true;
    return io->serve_directory(io->owner, &keeper->peer, run->mirror.directory, run->mirror.rules,
                               err);
}

static int take_tunnel_packet(const struct source *from, const struct packet *packet,
                              struct error *err)
{
    const struct registry *registry = &from->hnp->registry;

    if (relay_forward(from->keeper, packet, err) < 0)
        return -1;
    if (packet->type == PACKET_OPENED && packet->host <= registry->count)
        network_note_carried(run_of(from->request), from->keeper->host,
                             registry->hosts[packet->host - 1]);
    return 0;
}

static int take_packet(void *source, const struct packet *packet, struct error *err)
{
    const struct source *from = source;
    struct run *run = run_of(from->request);
    bool is_output = packet->kind == FRAME_STDOUT || packet->kind == FRAME_STDERR;
    struct job *job;

    if (packet->kind == FRAME_TUNNEL)
        return take_tunnel_packet(from, packet, err);
    if (packet->kind == FRAME_FILES && packet->type == PACKET_OPEN && run)
        return collection_take_open(&run->collection, from->keeper, packet, err);
    /* --fetch does not know the old run's jobs. */
    if (is_output && packet->type == PACKET_DATA &&
        !(from->request->spec->resumed && packet->job > 0) &&
        identify(from, packet->job, &packet->rank, 1, &job, err) < 0)
        return -1;
    if (packet->kind == FRAME_MOUNT && run && !from->keeper->has_mount &&
        serve_mount(run, from->keeper, err) < 0)
        return -1;
    if (packet->kind == FRAME_TERMINAL)
        take_terminal(from, packet);
    return stream_dispatch(&from->keeper->peer, packet, err);
}

/* Handles a frame from a keeper that was released, or given up on. Its results are refused, so that
 * it can end. */
static void take_abandoned_frame(struct host *host, const struct frame *frame)
{
    struct message message;
    struct packet packet;
    struct packet_head head;
    struct error ignored;

    if (frame->kind == FRAME_FILES && packet_from_frame(frame, &packet, &ignored) == 0 &&
        packet.type == PACKET_OPEN) {
        struct frame refusal = packet_to_frame(
            &(struct packet){PACKET_CLOSE, FRAME_FILES, packet.stream, .value = GENERATION_FAILED},
            &head);

        refusal.run = frame->run;
        host_send_frame(host, &refusal);
    }
    if (frame->kind != FRAME_MESSAGE || message_from_frame(frame, &message, &ignored) < 0)
        return;
    if (message.type == MSG_DONE && ints_set_has(&host->abandoned, frame->run)) {
        host_set_abandoned(host, frame->run, false);
        host->news->pool_changes++;
        context_wake(host->context);
    }
    message_release(&message);
}

static int on_frame(void *hnp, struct host *host, const struct frame *frame, struct error *err)
{
    static const struct peer_handler handler = {take_message, take_packet};
    struct source from = {.hnp = hnp};

    if (frame->run < 0 || frame->run > from.hnp->requests.last_id)
        return fail(err, "it sent a frame for a run that is not its own");
    TAILQ_FOREACH (from.request, &from.hnp->requests.all, siblings) {
        from.keeper = keepers_find(&from.request->keepers, host);
        if (from.request->id != frame->run || from.keeper == NULL)
            continue;
        /* A packet's handler asks for a turn itself if it needs one. Output needs none. */
        if (frame->kind == FRAME_MESSAGE)
            context_wake(&from.hnp->context);
        return peer_take_frame(&from.keeper->peer, frame, &handler, &from, err);
    }
    take_abandoned_frame(host, frame);
    return 0;
}

const struct registry_handler dispatch_handler = {on_frame, on_host_lost, on_host_news,
                                                  on_host_merged};
