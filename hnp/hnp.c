#include "hnp/hnp.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hnp/commands/command.h"
#include "hnp/debug/stall.h"
#include "hnp/dispatch.h"
#include "hnp/launch/advance.h"
#include "hnp/launch/attempts.h"
#include "hnp/launch/recovery.h"
#include "hnp/launch/resize.h"
#include "hnp/network/relay.h"
#include "hnp/report/display.h"
#include "hnp/report/status.h"
#include "hnp/report/timing.h"
#include "hnp/report/usage.h"
#include "util/status.h"

struct hnp *hnp_create(const struct hnp_io *io, const struct hnp_settings *settings)
{
    struct hnp *hnp = xcalloc(1, sizeof *hnp);

    context_init(&hnp->context, io, settings);
    registry_init(&hnp->registry, &hnp->context, &dispatch_handler, hnp);
    requests_init(&hnp->requests, &hnp->registry);
    exchange_init(&hnp->exchange, &hnp->jobs);
    TAILQ_INIT(&hnp->stack_dumps);
    TAILQ_INIT(&hnp->rank_commands);
    return hnp;
}

static void finish(struct hnp *hnp, struct request *request)
{
    struct run *run = run_of(request);

    stack_dump_drop(&hnp->stack_dumps, request);
    request_report(request, true);
    if (run == NULL) {
        command_finish(command_of(request));
        return;
    }
    failures_report(&run->failures, &request->client);
    request_report_secrets(request);
    usage_report(run);
    display_run(run, true);
    collection_report(&run->collection);
    if (request->spec->timing)
        timing_report(run);
    names_drop_run(&hnp->exchange.names, run);
    modex_drop_run(&hnp->exchange.modex, run);
    run_finish(run);
}

void hnp_free(struct hnp *hnp)
{
    EACH (request, &hnp->requests.all)
        finish(hnp, request);
    prober_clear(&hnp->requests.prober);
    registry_clear(&hnp->registry);
    free(hnp);
}

static bool needs_hosts(const struct request *request)
{
    return request->kind < REQUEST_STATUS;
}

struct request *hnp_submit(struct hnp *hnp, const struct submission *submission)
{
    context_wake(&hnp->context);
    struct request *request = submission->kind == REQUEST_RUN
                                  ? &run_create(&hnp->requests, &hnp->jobs, submission)->request
                                  : &command_create(&hnp->requests, submission)->request;
    hnp->starting |= request->kind == REQUEST_START;
    if (hnp->stopping && needs_hosts(request))
        request_fail(request, STATUS_REFUSED, "cluster %s is stopping",
                     hnp->context.settings.cluster);
    return request;
}

void hnp_take_frame(struct request *request, const struct frame *frame)
{
    if (request->kind == REQUEST_DEBUG && frame->kind == FRAME_TERMINAL)
        debug_relay_from_client(&command_of(request)->debug, request, frame);
    else
        request_take_frame(request, frame);
}

void hnp_stop(struct hnp *hnp)
{
    if (hnp->stopping)
        return;
    context_wake(&hnp->context);
    hnp->stopping = true;
    context_log(&hnp->context, "stopping");
    EACH (request, &hnp->requests.all) {
        if (!needs_hosts(request))
            continue;
        request_fail(request, STATUS_SIGNAL_BASE + SIGTERM, "cluster %s was stopped",
                     hnp->context.settings.cluster);
        request_interrupt(request, SIGTERM);
    }
}

static void report_timeout(struct hnp *hnp, struct request *request)
{
    struct run *run = run_of(request);
    struct text text;

    fprintf(text_open(&text), "muster: timed out after %g s (--timeout, MPIEXEC_TIMEOUT)\n",
            request->spec->timeout);
    if (run)
        status_print_run(text.file, run, &hnp->exchange);
    client_print(&request->client, FRAME_STDERR, &text);
    context_log(&hnp->context, "run %d: timed out", request->id);
    request_set_status(request, STATUS_TIMEOUT);
    if (run && request->spec->stacks_on_timeout)
        stack_dump_begin(&hnp->stack_dumps, request, run);
}

static void check_timeout(struct hnp *hnp, struct request *request)
{
    double limit = request->spec->timeout;

    if (limit <= 0 || request->interrupted ||
        (request->client.question && !request->client.has_answer) ||
        !context_is_due(&hnp->context, request->since + request->client.typing_seconds + limit))
        return;
    if (!stack_dump_is_open(&hnp->stack_dumps, request))
        report_timeout(hnp, request);
    if (!stack_dump_advance(&hnp->stack_dumps, request))
        request_abandon(request, STATUS_TIMEOUT);
}

static bool has_results_coming(const struct request *request, const struct keeper_ref *keeper)
{
    const struct run *run = run_of(request);

    return run && ranks_on_host(request, keeper->host) == 0 && request->interruptions < 2 &&
           (collection_is_alive(&run->collection, keeper) ||
            !context_is_due(request->context, keeper->awaited_until));
}

/* The keeper's link stays, so that it hears of its end as soon as it can. All that it sends from
 * now on is dropped. */
static void abandon(struct hnp *hnp, struct request *request, struct keeper_ref *keeper,
                    const char *why)
{
    if (run_of(request))
        attempt_note_loss(run_of(request), keeper->host);
    keeper_ref_abandon(keeper);
    dispatch_keeper_lost(hnp, request, keeper->host, why);
}

static void abandon_overdue(struct hnp *hnp, struct run *run)
{
    struct error why;

    if (!resize_spares_overdue(run))
        return;
    error_set(&why,
              "it has been out of reach for %g s (--link-timeout), and the job can do without it",
              hnp->context.settings.link_timeout);
    EACH_KEEPER (keeper, &run->request.keepers)
        if (resize_is_held_up_by(run, keeper))
            abandon(hnp, &run->request, keeper, why.text);
}

/* Stops waiting for hosts that have not confirmed the kill. They end their ranks when their link or
 * keeper goes. */
static void give_up(struct hnp *hnp, struct request *request)
{
    EACH_KEEPER (keeper, &request->keepers) {
        /* With no rank left it may only be waiting for a slow reader of its output. */
        if (ranks_on_host(request, keeper->host) == 0 && !request->interrupted)
            continue;
        if (has_results_coming(request, keeper))
            continue;
        client_say(&request->client,
                   "%s has not confirmed the end of its ranks; it is no longer waited for%s",
                   keeper->host->name,
                   keeper->host->is_reconnecting
                       ? ", and ends them when the time of --reconnect is spent"
                       : "");
        abandon(hnp, request, keeper, "it did not answer");
    }
}

/* A host that has nothing left to send must not hold up the end. If it is alive after all, its
 * daemon cleans up by itself. */
static void drop_silent_keepers(struct hnp *hnp, struct request *request)
{
    EACH_KEEPER (keeper, &request->keepers) {
        if (!request_is_idle_on(request, keeper->host) || host_is_local(keeper->host))
            continue;
        host_ping(keeper->host);
        if (host_is_silent(keeper->host))
            dispatch_keeper_lost(hnp, request, keeper->host, "it does not answer");
    }
}

/* A keeper is kept while the request might use its host again. */
static void end_idle_keepers(struct hnp *hnp, const struct host *host)
{
    EACH (request, &hnp->requests.all) {
        struct keeper_ref *keeper = keepers_find_active(&request->keepers, host);

        if (keeper == NULL || ranks_on_host(request, host) > 0)
            continue;
        relay_flush(keeper);
        keeper_ref_end(keeper);
    }
}

static void show_status(const struct hnp *hnp, struct request *request)
{
    const char *id = request->spec->target;
    const struct run *run = id ? run_with_id(&hnp->requests, id) : NULL;
    struct text text;

    if (id && id[0] && run == NULL) {
        request_fail(request, STATUS_REFUSED, "the run is over");
        return;
    }
    if (request->kind == REQUEST_STATUS_JSON)
        status_print_json(text_open(&text), &hnp->requests, &hnp->exchange, run);
    else if (run)
        status_print_one(text_open(&text), run, &hnp->exchange);
    else
        status_print(text_open(&text), &hnp->requests, &hnp->exchange, request->spec->verbose);
    client_print(&request->client, FRAME_STDOUT, &text);
}

static bool advance_start(struct hnp *hnp, struct request *request)
{
    hnp->starting = command_advance(command_of(request));
    if (!hnp->starting && request->failed)
        hnp_stop(hnp);
    return hnp->starting;
}

/* Returns whether there is more to do. */
static bool advance_work(struct hnp *hnp, struct request *request, bool *queue_is_open)
{
    if (request->kind == REQUEST_START)
        return advance_start(hnp, request);
    if (needs_hosts(request) && hnp->starting && !request->killed)
        return true;
    if (request->spec->resumed)
        return recovery_advance(run_of(request));
    if (run_of(request))
        return advance_jobs(run_of(request), &hnp->exchange, queue_is_open);
    if (needs_hosts(request))
        return command_advance(command_of(request));
    if (request->kind == REQUEST_DEBUG)
        return debug_relay_advance(&command_of(request)->debug, request);
    if (request->killed)
        return false;
    if (request->kind == REQUEST_STACKS || request->kind == REQUEST_STACKS_JSON)
        return command_dump_stacks(command_of(request), &hnp->stack_dumps);
    if (request->kind == REQUEST_TOP || request->kind == REQUEST_TOP_JSON)
        return top_advance(&command_of(request)->top, request);
    if (request->kind == REQUEST_CANCEL)
        return command_cancel(command_of(request));
    if (request->kind == REQUEST_STOP)
        hnp_stop(hnp);
    else
        show_status(hnp, request);
    return request->kind == REQUEST_STOP; /* --stop is answered by hnp_free() */
}

static void close_request(struct hnp *hnp, struct request *request)
{
    request_close(request);
    keepers_end(&request->keepers);
    EACH_KEEPER (keeper, &request->keepers)
        dispatch_release_keeper(hnp, request, keeper);
}

static void advance_request(struct hnp *hnp, struct request *request, bool *queue_is_open)
{
    check_timeout(hnp, request);
    if (run_of(request)) {
        stall_check(run_of(request), &hnp->stack_dumps, &hnp->exchange);
        abandon_overdue(hnp, run_of(request));
    }
    if (request->killed && context_is_due(&hnp->context, request->give_up_at) &&
        !request_reconnect(request) && !(run_of(request) && attempt_awaits_kill(run_of(request))))
        give_up(hnp, request);
    bool is_over = !request->closing && !advance_work(hnp, request, queue_is_open);

    if (is_over)
        close_request(hnp, request);
    if (run_of(request))
        remains_advance(run_of(request));
    if (request_close_is_late(request))
        drop_silent_keepers(hnp, request);
    if (run_of(request) ? advance_collection(run_of(request))
                        : request->closing && request->keepers.count == 0)
        finish(hnp, request);
    else
        request_report(request, false);
}

double hnp_advance(struct hnp *hnp)
{
    bool queue_is_open = true;

    context_begin_turn(&hnp->context);
    registry_begin_turn(&hnp->registry);
    call_table_expire(&hnp->context.calls, hnp->context.now);
    rank_commands_advance(&hnp->rank_commands);
    EACH (request, &hnp->requests.all)
        advance_request(hnp, request, &queue_is_open);
    EACH (host, &hnp->registry.news.changed)
        if (!host_is_wanted(host))
            end_idle_keepers(hnp, host);
    /* Last, so that a job sees a host down before the host is tried again. */
    registry_end_turn(&hnp->registry);
    return MIN(hnp->context.next_deadline, call_table_next_deadline(&hnp->context.calls));
}

bool hnp_is_done(const struct hnp *hnp)
{
    EACH (request, &hnp->requests.all)
        if (request->kind != REQUEST_STOP)
            return false;
    return hnp->stopping || hnp->context.settings.cluster == NULL;
}
