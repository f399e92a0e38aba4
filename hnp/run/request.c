#include "hnp/run/request.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hnp/base/format.h"
#include "hnp/hosts/secrets.h"
#include "util/status.h"

static const double REPORT_DELAY = 0.5, SECONDS_TO_PAUSE = 2, SECONDS_TO_CLOSE = 10;
static const double SECONDS_BETWEEN_CLOSE_CHECKS = 1;

/* How long a host has to report its ranks' deaths, after the grace period. */
static const double SECONDS_TO_CONFIRM = 4, SECONDS_TO_CONFIRM_SIGKILL = 1;

void requests_init(struct requests *list, struct registry *registry)
{
    list->registry = registry;
    TAILQ_INIT(&list->all);
    prober_init(&list->prober);
}

void request_init(struct request *request, struct requests *list,
                  const struct submission *submission)
{
    struct context *context = list->registry->context;

    *request = (struct request){
        .list = list,
        .context = context,
        .kind = submission->kind,
        .spec = submission->spec,
        .id = next_id(&list->last_id),
        .since = context->now,
        .client = {.context = context,
                   .handle = submission->client,
                   .might_ship = !submission->spec->ship,
                   .can_ask = submission->spec->can_ask,
                   .repeats_help = submission->spec->output.repeats_help},
    };
    keepers_init(&request->keepers, &request->client, request->spec, request->id, submission->name);
    TAILQ_INSERT_TAIL(&list->all, request, siblings);
}

void request_finish(struct request *request)
{
    TAILQ_REMOVE(&request->list->all, request, siblings);
    client_finish(&request->client, request->status);
    keepers_clear(&request->keepers);
}

static void send_signal(struct request *request, int number)
{
    keepers_send(&request->keepers, &(struct message){.type = MSG_SIGNAL, .signal.number = number});
}

static void kill_ranks(struct request *request, int grace_ms)
{
    double wait = grace_ms ? grace_ms / 1e3 + SECONDS_TO_CONFIRM : SECONDS_TO_CONFIRM_SIGKILL;

    request->give_up_at =
        MIN(request->context->now + wait, request->killed ? request->give_up_at : INFINITY);
    request->killed = true;
    request->keepers.changes++;
    keepers_kill(&request->keepers, grace_ms);
    if (request->stopped)
        send_signal(request, SIGCONT);
    context_wake(request->context);
}

void request_set_status(struct request *request, int status)
{
    /* MPI_Abort may give 0, which must not hide a later failure under --keep-going. */
    if (!request->failed || (request->status == 0 && !request->killed))
        request->status = status;
    request->failed = true;
}

void request_fail(struct request *request, int status, const char *format, ...)
{
    va_list arguments;

    if (request->killed)
        return;
    request_set_status(request, status);
    va_start(arguments, format);
    request->failure_text = xvasprintf(format, arguments);
    va_end(arguments);
    request->report_at = request->context->now + REPORT_DELAY;
    kill_ranks(request, run_grace_ms(request->spec));
}

void request_kill(struct request *request)
{
    kill_ranks(request, run_grace_ms(request->spec));
}

void request_forget_failure(struct request *request)
{
    request->status = 0;
    request->failed = request->killed = request->may_be_secondary = request->has_reconnected =
        false;
}

void request_revise_failure(struct request *request, int status, const char *format, ...)
{
    va_list arguments;

    if (!request->may_be_secondary || request->interrupted)
        return;
    request->may_be_secondary = false;
    request->status = status;
    free(request->failure_text);
    va_start(arguments, format);
    request->failure_text = xvasprintf(format, arguments);
    va_end(arguments);
}

void request_abandon(struct request *request, int status)
{
    request_set_status(request, status);
    if (request->interrupted)
        return;
    request->interrupted = true;
    kill_ranks(request, run_grace_ms(request->spec));
    /* A record is a file that keeps up, and a gap in it could not be fetched later. */
    request->client.drops_output = !request->spec->detaches && !request->spec->resumed;
    output_return_credit(&request->keepers);
}

void request_interrupt(struct request *request, int signal)
{
    request->interruptions++;
    if (request->interrupted)
        kill_ranks(request, 0);
    request_abandon(request, STATUS_SIGNAL_BASE + signal);
}

/* Ctrl-Z stops a direct run's HNP too, which its daemons must not take for a lost link. */
static void set_stopped(struct request *request, bool stopped)
{
    if (request->stopped == stopped)
        return;
    request->stopped = stopped;
    request->stop_confirmed = false;
    request->stopped_at = request->context->now;
    send_signal(request, stopped ? SIGSTOP : SIGCONT);
    if (request->context->settings.cluster == NULL)
        registry_pause(request->list->registry, stopped);
}

static void take_signal(struct request *request, int signal)
{
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP)
        request_interrupt(request, signal);
    else if (signal == SIGTSTP || signal == SIGCONT)
        set_stopped(request, signal == SIGTSTP);
    else
        send_signal(request, signal);
}

static int take_message(void *owner, struct message *message, struct error *err)
{
    struct request *request = owner;

    (void)err;
    request->client.cannot_rewind |= message->type == MSG_NO_REWIND;
    if (message->type == MSG_SIGNAL)
        take_signal(request, message->signal.number);
    if (message->type == MSG_EXIT) {
        output_refuse(&request->keepers);
        request_abandon(request, message->exit.status);
    }
    return 0;
}

void request_take_frame(struct request *request, const struct frame *frame)
{
    static const struct peer_handler handler = {.message = take_message};
    struct error err;

    if (frame->kind == FRAME_MESSAGE)
        context_wake(request->context);
    if (peer_take_frame(&request->client.peer, frame, &handler, request, &err) < 0)
        request_fail(request, STATUS_REFUSED, "the client broke the protocol");
}

void request_lose_client(struct request *request)
{
    context_wake(request->context);
    request->client.lost = true;
    output_refuse(&request->keepers);
    request_abandon(request, STATUS_SIGNAL_BASE + SIGHUP);
}

bool request_reconnect(struct request *request)
{
    struct context *context = request->context;
    bool is_any = false;

    if (context->settings.reconnect == 0 || request->has_reconnected || request->interruptions > 1)
        return false;
    request->has_reconnected = true;
    EACH_KEEPER (keeper, &request->keepers) {
        struct link *link = keeper->host->link;

        if (link && (keeper->host->is_reconnecting ||
                     context->io.last_heard(link) < context->now - SECONDS_TO_CONFIRM))
            is_any |= context->io.reconnect(link, "it has not confirmed the end of its ranks");
    }
    if (is_any)
        request->give_up_at = context->now + request->spec->grace + 2 * SECONDS_TO_CONFIRM;
    return is_any && !context_is_due(context, request->give_up_at);
}

void request_close(struct request *request)
{
    request->closing = true;
    request->close_check_at = request->context->now + SECONDS_BETWEEN_CLOSE_CHECKS;
    request->close_notice_at =
        request->context->now + SECONDS_TO_CLOSE + (request->killed ? request->spec->grace : 0);
    client_show_progress(&request->client, "");
    /* Detached processes are spared only after a success. */
    if (request->failed && !request->killed)
        keepers_kill(&request->keepers, run_grace_ms(request->spec));
}

bool request_close_is_late(struct request *request)
{
    if (!request->closing || !context_is_due(request->context, request->close_check_at))
        return false;
    request->close_check_at = request->context->now + SECONDS_BETWEEN_CLOSE_CHECKS;
    return !context_is_due(request->context, request->close_check_at);
}

/* Tells the client that it may stop itself, once the daemons have confirmed the pause. */
static void confirm_stop(struct request *request)
{
    if (request->list->registry->news.pausing > 0 &&
        !context_is_due(request->context, request->stopped_at + SECONDS_TO_PAUSE))
        return;
    request->stop_confirmed = true;
    peer_send(&request->client.peer,
              &(struct message){.type = MSG_SIGNAL, .signal.number = SIGSTOP});
}

/* Tells the user which hosts delay the end, unless the cause is a slow reader or a collection. */
static void report_slow_close(struct request *request)
{
    struct client_ref *client = &request->client;
    struct strv hosts = {0};

    if (request->is_collecting || client_unwritten(client, FRAME_STDOUT) ||
        client_unwritten(client, FRAME_STDERR))
        request->close_notice_at =
            MAX(request->close_notice_at, request->context->now + SECONDS_TO_CLOSE);
    if (!context_is_due(request->context, request->close_notice_at))
        return;
    EACH_KEEPER (keeper, &request->keepers)
        strv_add(&hosts, keeper->host->name);
    client_say(client, "all ranks have exited; still waiting for %s to clean up (Ctrl-C gives up)",
               format_hosts(&hosts).text);
    request->close_notice_at = INFINITY;
    strv_clear(&hosts);
}

void request_report_secrets(struct request *request)
{
    struct text text;

    if (request->status == 0 || !request->keepers.has_kept_secrets ||
        (request->interrupted && request->status != STATUS_TIMEOUT))
        return;
    secrets_print(text_open(&text), "muster: note: ", request->spec);
    client_print(&request->client, FRAME_STDERR, &text);
}

void request_report(struct request *request, bool last)
{
    if (request->stopped && !request->stop_confirmed)
        confirm_stop(request);
    if (request->failure_text && (last || context_is_due(request->context, request->report_at))) {
        client_say(&request->client, "%s", request->failure_text);
        context_log(request->context, "run %d: %s", request->id, request->failure_text);
        free(request->failure_text);
        request->failure_text = NULL;
    }
    if (request->closing && !last)
        report_slow_close(request);
}
