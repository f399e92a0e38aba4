/* A link's life. The steps, each of which may wait:
 *
 *   the user's limit on connecting hosts -> prepare -> backend -> handshake -> frames on a wire
 *
 * A failed attempt may lead to another: later, by another route, or without the cached copy. */
#include "transport/link.h"

#include <stdlib.h>

#include "transport/connect/askpass.h"
#include "transport/connect/explain.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/os/clock.h"

static const double ECHO_SECONDS = 5;         /* for a line to reach a script that is running */
static const double SLOW_ANSWER_SECONDS = 30; /* after which sshd may well have hung up */
static const double FIRST_PAUSE_SECONDS = 0.05, LONGEST_PAUSE_SECONDS = 1;

enum {
    MOST_DROPS = 12,
};

struct link {
    struct connector *connector;
    const struct link_handler *handler;
    void *owner;
    struct link_target target; /* with copies of the strings */
    enum route route;
    char *reason;      /* for the route */
    char *slurm_error; /* why it is not srun, in a Slurm job */
    char *failure;

    bool is_connecting, skips_cache, has_warned;
    int drops, misses;
    struct limiter_ticket ticket;
    struct steps steps;
    struct prepare prepare;
    struct backend backend;
    struct askpass *askpass;
    double asked_at; /* when this attempt's first question came; 0 for none */
    struct handshake *handshake;
    struct wire *wire;
};

static void start(void *argument)
{
    struct link *link = argument;

    prepare_start(&link->prepare, link->route);
}

static void end_attempt(struct link *link)
{
    handshake_free(link->handshake);
    link->handshake = NULL;
    askpass_close(link->askpass);
    link->askpass = NULL;
    link->asked_at = 0;
    if (link->wire == NULL)
        backend_release(&link->backend,
                        link->route == ROUTE_LOCAL ? RELEASE_WAIT : RELEASE_TERMINATE);
    prepare_stop(&link->prepare);
}

static void stop_connecting(struct link *link)
{
    steps_cancel(&link->steps);
    end_attempt(link);
    limiter_leave(&link->connector->limiter, &link->ticket);
    if (link->is_connecting)
        connector_end(link->connector);
    link->is_connecting = false;
}

static void report_failure(void *argument)
{
    struct link *link = argument;
    struct error why; /* the handler may close the link, and then still read this */

    error_set(&why, "%s", link->failure);
    if (link->slurm_error)
        error_set(&why, "%s (ssh was tried because %s)", why.text, link->slurm_error);
    link->handler->closed(link->owner, why.text);
}

static void give_up(struct link *link, const char *why)
{
    link->failure = xstrdup(why);
    stop_connecting(link);
    steps_later(&link->steps, 0, (struct step){report_failure, link});
}

static void retry(struct link *link, double pause)
{
    end_attempt(link);
    steps_later(&link->steps, pause, (struct step){start, link});
}

static void change_route(struct link *link, enum route route, const char *why)
{
    retry(link, 0);
    free(link->reason);
    link->reason = xstrdup(why);
    link->route = route;
}

/* Takes `why`. */
static void leave_allocation(struct link *link, char *why)
{
    link->slurm_error = why;
    change_route(link, link_target_is_here(&link->target) ? ROUTE_LOCAL : ROUTE_LIBSSH2, why);
}

/* A login would show the ranks other GPUs than their job's. */
static bool holds_gpus(const struct link *link)
{
    const struct slurm_grant *grant = table_get(&link->connector->slurm.grants, link->target.name);

    return grant && grant->gres[0];
}

static bool lies_outside_allocation(const struct link *link)
{
    const struct table *grants = &link->connector->slurm.grants;

    return link->route == ROUTE_SLURM && route_prefers_slurm(link->connector->settings) &&
           grants->count && !table_get(grants, link->target.name);
}

/* Doubles each time, and is uneven so that those dropped together do not return together. */
static double pause_after_drop(int drops)
{
    double pause = FIRST_PAUSE_SECONDS * (1 << drops), now = clock_seconds();
    double share = 0.5 + (double)(hash_bytes(&now, sizeof now) % 500) / 1000;

    return share * (pause < LONGEST_PAUSE_SECONDS ? pause : LONGEST_PAUSE_SECONDS);
}

static void on_login_failed(void *owner, const struct ending *ending)
{
    struct link *link = owner;
    struct error why = ending->why;

    if (ending->outcome == OUTCOME_DROPPED && link->drops < MOST_DROPS) {
        retry(link, pause_after_drop(link->drops++));
    } else if (ending->outcome == OUTCOME_UNREACHABLE &&
               ++link->misses < link->prepare.access->attempts) {
        retry(link, LONGEST_PAUSE_SECONDS);
    } else if (ending->outcome != OUTCOME_UNABLE) {
        give_up(link, why.text);
    } else if (link->connector->settings->launcher == LAUNCHER_LIBSSH2) {
        error_set(&why, "--launcher libssh2 cannot log in: %s; leave it out to use ssh", why.text);
        give_up(link, why.text);
    } else {
        change_route(link, ROUTE_SSH, why.text);
    }
}

/* The questions of other hosts can outlast sshd's LoginGraceTime. */
static bool was_kept_waiting(struct link *link)
{
    if (link->asked_at == 0 || clock_seconds() < link->asked_at + SLOW_ANSWER_SECONDS ||
        link->handshake->status != SCRIPT_SILENT)
        return false;
    const char *said = child_stderr(link->backend.child);
    return strstr(said, "Connection closed") || strstr(said, "Broken pipe") ||
           strstr(said, "Connection reset");
}

static void on_early_exit(void *argument)
{
    struct link *link = argument;
    const struct link_settings *settings = link->connector->settings;
    const struct handshake *state = link->handshake;
    struct ending ending;
    struct error why;

    backend_ended(&link->backend, &ending);
    if (link->route == ROUTE_SSH && state->status == SCRIPT_SILENT)
        explain_openssh(link->prepare.access, child_stderr(link->backend.child), link->reason,
                        link->asked_at > 0, &ending);
    if (was_kept_waiting(link)) {
        retry(link, 0);
    } else if (ending.outcome != OUTCOME_EXITED && ending.outcome != OUTCOME_UNKNOWN) {
        on_login_failed(link, &ending);
    } else if (state->status == SCRIPT_RUNS_CACHED && !link->skips_cache) {
        link->skips_cache = true; /* the copy is damaged, or is another machine's */
        retry(link, 0);
    } else if (link->route == ROUTE_SLURM && state->status == SCRIPT_SILENT &&
               route_prefers_slurm(settings) && !holds_gpus(link)) {
        /* The job may have ended, or srun be missing where its variables are. */
        leave_allocation(link, xasprintf("srun failed: %s", ending.why.text));
    } else {
        explain_no_daemon(link->route, settings, state, &ending, &why);
        give_up(link, why.text);
    }
}

static void on_timeout(void *argument)
{
    struct link *link = argument;
    struct error why;

    if (link->wire)
        error_set(&why,
                  "timed out after %g s waiting for the greeting of muster's daemon, which had "
                  "started; check the host, or raise --connect-timeout",
                  link->steps.timeout);
    else
        explain_timeout(&link->prepare, &link->backend, link->handshake,
                        link->drops || link->misses, &why);
    wire_close(link->wire);
    link->wire = NULL;
    give_up(link, why.text);
}

static void report_loss(void *argument)
{
    struct link *link = argument;
    struct ending ending;
    struct error why;

    backend_ended(&link->backend, &ending);
    explain_loss(link->route, &ending, link->failure, &why);
    link->handler->closed(link->owner, why.text);
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct link *link = owner;

    if (link->is_connecting)
        stop_connecting(link);
    link->handler->frame(link->owner, frame);
}

static void on_wire_closed(void *owner, const char *why)
{
    struct link *link = owner;

    stop_connecting(link);
    link->failure = xstrdup(why);
    steps_await_exit(&link->steps, &link->backend, (struct step){report_loss, link});
}

static void on_progress(void *owner)
{
    struct link *link = owner;
    bool tests_stdin = link->handshake->status == SCRIPT_TESTS_STDIN;

    prepare_stop(&link->prepare); /* the login is over */
    steps_allow(&link->steps, tests_stdin ? ECHO_SECONDS : link->steps.timeout);
}

static void on_daemon_ready(void *owner, struct bytes rest)
{
    static const struct wire_handler handler = {on_frame, on_wire_closed};
    struct link *link = owner;
    int stream = link->backend.stream;

    link->backend.stream = -1;
    link->wire = wire_open(link->connector->base, stream, stream, &handler, link);
    wire_unread(link->wire, rest);
    end_attempt(link);
    steps_allow(&link->steps, link->steps.timeout);
}

static void on_handshake_ended(void *owner)
{
    struct link *link = owner;

    steps_await_exit(&link->steps, &link->backend, (struct step){on_early_exit, link});
}

static void on_question(void *owner, const struct ask_message *question)
{
    struct link *link = owner;

    if (link->asked_at == 0)
        link->asked_at = clock_seconds();
    steps_allow(&link->steps, 0);
    link->handler->asked(link->owner, question);
}

void link_answer(struct link *link, const char *text)
{
    if (link->askpass == NULL)
        return;
    if (text == NULL) {
        give_up(link, "its login asked a question, and got no answer; use ssh-add or ssh-copy-id, "
                      "and accept its host key with ssh");
        return;
    }
    steps_allow(&link->steps, link->steps.timeout);
    askpass_answer(link->askpass, text);
}

static void on_prepared(void *owner)
{
    static const struct handshake_handler handler = {on_progress, on_daemon_ready,
                                                     on_handshake_ended};
    struct link *link = owner;
    struct backend_request attempt = {
        link->connector,          link->route,       &link->target, link->prepare.access,
        &link->prepare.addresses, link->skips_cache, NULL};
    struct error err;

    if (link->route == ROUTE_SSH && link->target.may_ask)
        attempt.askpass = link->askpass = askpass_open(link->connector->base, on_question, link);

    if (lies_outside_allocation(link))
        leave_allocation(link, xasprintf("job %s has no host of that name", slurm_job_id()));
    else if (backend_start(&link->backend, &attempt, &err) < 0)
        give_up(link, err.text);
    else
        link->handshake = handshake_start(link->connector->base, link->backend.stream,
                                          link->connector->image, &handler, link);
}

struct link *link_open(struct connector *connector, const struct link_target *target,
                       const struct link_handler *handler, void *owner)
{
    static const struct prepare_handler prepare_handler = {on_prepared, on_login_failed};
    int limit = connector->settings->most_connecting;
    struct link *link = xmalloc(sizeof *link);
    const char *reason;

    *link = (struct link){
        .connector = connector,
        .handler = handler,
        .owner = owner,
        .target = {xstrdup(target->name), xstrdup(target->user), target->port, target->may_ask},
        .route = route_choose(connector->settings, target, &reason),
        .is_connecting = true,
        .prepare = {.connector = connector,
                    .steps = &link->steps,
                    .target = &link->target,
                    .handler = &prepare_handler,
                    .owner = link},
        .backend = NO_BACKEND,
    };
    link->reason = xstrdup(reason);
    if (link->route == ROUTE_LIBSSH2 && route_prefers_slurm(connector->settings))
        link->slurm_error = xstrdup(reason);
    connector_begin(connector);
    steps_init(&link->steps, connector, (struct step){on_timeout, link});
    if (limit > 0)
        steps_queue(&link->steps, &link->ticket, "links", limit, (struct step){start, link});
    else
        start(link);
    return link;
}

void link_send(struct link *link, const struct frame *frame)
{
    wire_send(link->wire, frame);
}

double link_last_heard(const struct link *link)
{
    return link->wire ? wire_last_heard(link->wire) : clock_seconds();
}

const char *link_kind(const struct link *link)
{
    return route_name(link->route);
}

const char *link_reason(const struct link *link)
{
    return link->reason;
}

const char *link_take_slurm_error(struct link *link)
{
    bool is_news = !link->has_warned;

    link->has_warned = true;
    return is_news ? link->slurm_error : NULL;
}

void link_close(struct link *link)
{
    if (link == NULL)
        return;
    /* The host's sshd tells the daemon when ssh has gone, so ssh need not be waited for; but it
     * may be the master of a connection that others use. */
    struct ssh_access *access = link->prepare.access;
    bool hurry = link->route == ROUTE_SSH && access && !access->shares_connection;

    stop_connecting(link);
    wire_close(link->wire);
    backend_release(&link->backend, hurry ? RELEASE_TERMINATE : RELEASE_WAIT);
    access_release(access);
    steps_clear(&link->steps);
    free((char *)link->target.name);
    free((char *)link->target.user);
    free(link->reason);
    free(link->slurm_error);
    free(link->failure);
    free(link);
}
