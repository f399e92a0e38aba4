/* The steps, each of which may wait:
 *
 *   the user's limit on connecting hosts -> prepare -> backend -> handshake -> the daemon speaks
 *
 * A failed attempt may lead to another: later, by another route, or without the cached copy. */
#include "transport/channel.h"

#include <stdlib.h>
#include <sys/param.h>

#include "transport/connect/askpass.h"
#include "transport/connect/explain.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/status.h"

static const double ECHO_SECONDS = 5;         /* for a line to reach a script that is running */
static const double SLOW_ANSWER_SECONDS = 30; /* after which sshd may well have hung up */
static const double FIRST_PAUSE_SECONDS = 0.05, LONGEST_PAUSE_SECONDS = 1;

enum {
    MOST_COPIES = 5,
    MOST_DROPS = 12,
};

struct channel {
    struct connector *connector;
    const struct channel_handler *handler;
    void *owner;
    struct link_target target;
    enum route route;
    char *reason;      /* for the route */
    char *slurm_error; /* in a Slurm job, why the route is not srun */
    char *failure;

    bool is_connecting, needs_sh, avoids_master, has_warned;
    int failed_copies; /* how often muster's copy on the host did not start */
    int drops, misses;
    struct limiter_ticket ticket;
    struct steps steps;
    struct prepare prepare;
    struct backend backend;
    struct askpass *askpass;
    double asked_at;   /* when this attempt's first question came; 0 for none */
    double stepped_at; /* when this attempt last made progress */
    bool is_stale;     /* it has paused for so long that the host may have given up */
    struct handshake *handshake;
    bool has_stream; /* the owner has been given the stream */
};

static void start(void *argument)
{
    struct channel *channel = argument;

    prepare_start(&channel->prepare, channel->route);
}

static void end_attempt(struct channel *channel)
{
    handshake_free(channel->handshake);
    channel->handshake = NULL;
    askpass_close(channel->askpass);
    channel->askpass = NULL;
    channel->asked_at = 0;
    if (!channel->has_stream)
        backend_release(&channel->backend,
                        channel->route == ROUTE_LOCAL ? RELEASE_WAIT : RELEASE_TERMINATE);
    prepare_stop(&channel->prepare);
}

static void stop_connecting(struct channel *channel)
{
    steps_cancel(&channel->steps);
    end_attempt(channel);
    limiter_leave(&channel->connector->limiter, &channel->ticket);
    if (channel->is_connecting)
        connector_end(channel->connector);
    channel->is_connecting = false;
}

static void report_failure(void *argument)
{
    struct channel *channel = argument;
    struct error why; /* the handler may close the channel, and then still read this */

    error_set(&why, "%s", channel->failure);
    if (channel->slurm_error)
        error_set(&why, "%s (ssh was tried because %s)", why.text, channel->slurm_error);
    channel->handler->ended(channel->owner, why.text);
}

static void give_up(struct channel *channel, const char *why)
{
    channel->failure = xstrdup(why);
    stop_connecting(channel);
    steps_later(&channel->steps, 0, (struct step){report_failure, channel});
}

static void retry(struct channel *channel, double pause)
{
    end_attempt(channel);
    steps_later(&channel->steps, pause, (struct step){start, channel});
}

static void note_step(struct channel *channel)
{
    double now = clock_seconds();

    channel->is_stale |= now - channel->stepped_at >
                         login_wait_seconds(channel->connector->settings) - LOGIN_SLACK_SECONDS;
    channel->stepped_at = now;
}

bool channel_retry_if_stale(struct channel *channel)
{
    if (!channel->is_connecting || channel->route == ROUTE_LOCAL)
        return false;
    note_step(channel);
    if (!channel->is_stale)
        return false;
    channel->has_stream = false;
    retry(channel, 0);
    return true;
}

static void change_route(struct channel *channel, enum route route, const char *why)
{
    retry(channel, 0);
    free(channel->reason);
    channel->reason = xstrdup(why);
    channel->route = route;
}

/* Takes `why`. */
static void leave_allocation(struct channel *channel, char *why)
{
    channel->slurm_error = why;
    change_route(channel, link_target_is_here(&channel->target) ? ROUTE_LOCAL : ROUTE_LIBSSH2, why);
}

/* If the Slurm job has GPUs on the host, ssh is no fallback: ranks would see the wrong GPUs. */
static bool holds_gpus(const struct channel *channel)
{
    const struct slurm_grant *grant =
        table_get(&channel->connector->slurm.grants, channel->target.name);

    return grant && grant->gres[0];
}

static bool lies_outside_allocation(const struct channel *channel)
{
    const struct table *grants = &channel->connector->slurm.grants;

    return channel->route == ROUTE_SLURM && route_prefers_slurm(channel->connector->settings) &&
           grants->count && !table_get(grants, channel->target.name);
}

/* Doubles each time, with jitter so that logins dropped together do not retry together. */
static double pause_after_drop(int drops)
{
    double pause = FIRST_PAUSE_SECONDS * (1 << drops), now = clock_seconds();
    double share = 0.5 + (double)(hash_bytes(&now, sizeof now) % 500) / 1000;

    return share * MIN(pause, LONGEST_PAUSE_SECONDS);
}

static void on_login_failed(void *owner, const struct ending *ending)
{
    struct channel *channel = owner;
    struct error why = ending->why;

    if (ending->outcome == OUTCOME_DROPPED && channel->drops < MOST_DROPS) {
        retry(channel, pause_after_drop(channel->drops++));
    } else if (ending->outcome == OUTCOME_UNREACHABLE &&
               ++channel->misses < channel->prepare.access->attempts) {
        retry(channel, LONGEST_PAUSE_SECONDS);
    } else if (ending->outcome != OUTCOME_UNABLE) {
        give_up(channel, why.text);
    } else if (channel->connector->settings->launcher == LAUNCHER_LIBSSH2) {
        error_set(&why, "--launcher libssh2 cannot log in: %s; leave it out to use ssh", why.text);
        give_up(channel, why.text);
    } else {
        change_route(channel, ROUTE_SSH, why.text);
    }
}

/* Whether sshd's LoginGraceTime seems to have run out while the user answered questions. */
static bool was_kept_waiting(struct channel *channel)
{
    if (channel->asked_at == 0 || clock_seconds() < channel->asked_at + SLOW_ANSWER_SECONDS ||
        channel->handshake->status != SCRIPT_SILENT)
        return false;
    const char *said = child_stderr(channel->backend.child);
    return strstr(said, "Connection closed") || strstr(said, "Broken pipe") ||
           strstr(said, "Connection reset");
}

static bool may_have_odd_shell(const struct channel *channel, const struct ending *ending)
{
    return (channel->route == ROUTE_SSH || channel->route == ROUTE_LIBSSH2) && !channel->needs_sh &&
           channel->handshake->status == SCRIPT_SILENT && ending->outcome == OUTCOME_EXITED &&
           ending->status != 0 && ending->status != SSH_OWN_FAILURE;
}

/* A cached copy may be damaged, or another machine's. --purge may remove one that has just come. */
static bool may_need_new_copy(const struct channel *channel, const struct ending *ending)
{
    if (channel->handshake->status == SCRIPT_RUNS_CACHED)
        return channel->failed_copies == 0;
    return channel->handshake->status == SCRIPT_RUNS && ending->status == STATUS_NOT_FOUND &&
           !channel->connector->settings->daemon_path && channel->failed_copies < MOST_COPIES;
}

static void on_early_exit(void *argument)
{
    struct channel *channel = argument;
    const struct link_settings *settings = channel->connector->settings;
    const struct handshake *state = channel->handshake;
    struct ending ending;
    struct error why;

    if (state->status != SCRIPT_SILENT && channel_retry_if_stale(channel))
        return;
    backend_ended(&channel->backend, &ending);
    if (channel->route == ROUTE_SSH && state->status == SCRIPT_SILENT)
        explain_openssh(channel->prepare.access, child_stderr(channel->backend.child),
                        channel->reason, channel->asked_at > 0, &ending);
    if (was_kept_waiting(channel)) {
        retry(channel, 0);
    } else if (ending.outcome != OUTCOME_EXITED && ending.outcome != OUTCOME_UNKNOWN) {
        on_login_failed(channel, &ending);
    } else if (may_need_new_copy(channel, &ending)) {
        channel->failed_copies++;
        retry(channel, 0);
    } else if (may_have_odd_shell(channel, &ending)) {
        channel->needs_sh = true;
        retry(channel, 0);
    } else if (channel->route == ROUTE_SLURM && state->status == SCRIPT_SILENT &&
               route_prefers_slurm(settings) && !holds_gpus(channel)) {
        /* The job may have ended, or srun be missing where its variables are. */
        leave_allocation(channel, xasprintf("srun failed: %s", ending.why.text));
    } else {
        explain_no_daemon(channel->route, settings, state, &ending, &why);
        give_up(channel, why.text);
    }
}

static void on_timeout(void *argument)
{
    struct channel *channel = argument;
    struct error why;

    if (channel->has_stream)
        error_set(&why,
                  "timed out after %g s waiting for the greeting of muster's daemon, which had "
                  "started; check the host, or raise --connect-timeout",
                  channel->steps.timeout);
    else
        explain_timeout(&channel->prepare, &channel->backend, channel->handshake,
                        channel->drops || channel->misses, &why);
    channel->has_stream = false;
    give_up(channel, why.text);
}

static void report_loss(void *argument)
{
    struct channel *channel = argument;
    struct ending ending;
    struct error why;

    backend_ended(&channel->backend, &ending);
    explain_loss(channel->route, &ending, channel->failure, &why);
    channel->handler->ended(channel->owner, why.text);
}

void channel_confirm(struct channel *channel)
{
    if (channel->is_connecting)
        stop_connecting(channel);
}

void channel_explain_end(struct channel *channel, const char *why)
{
    if (!channel->has_stream)
        return; /* it has timed out, and is about to say so */
    stop_connecting(channel);
    channel->failure = xstrdup(why);
    steps_await_exit(&channel->steps, &channel->backend, (struct step){report_loss, channel});
}

static void on_progress(void *owner)
{
    struct channel *channel = owner;
    bool tests_stdin = channel->handshake->status == SCRIPT_TESTS_STDIN;

    note_step(channel);
    prepare_stop(&channel->prepare); /* the login is over */
    steps_set_timeout(&channel->steps, tests_stdin ? ECHO_SECONDS : channel->steps.timeout);
}

static void on_daemon_ready(void *owner, struct bytes rest)
{
    struct channel *channel = owner;
    int stream = channel->backend.stream;

    note_step(channel);
    channel->backend.stream = -1;
    channel->has_stream = true;
    end_attempt(channel);
    steps_set_timeout(&channel->steps, channel->steps.timeout);
    channel->handler->ready(channel->owner, stream, rest);
}

static void on_handshake_ended(void *owner)
{
    struct channel *channel = owner;

    steps_await_exit(&channel->steps, &channel->backend, (struct step){on_early_exit, channel});
}

static void on_question(void *owner, const struct ask_message *question)
{
    struct channel *channel = owner;

    if (channel->asked_at == 0)
        channel->asked_at = clock_seconds();
    steps_set_timeout(&channel->steps, 0);
    channel->handler->asked(channel->owner, question);
}

void channel_answer(struct channel *channel, const char *text)
{
    if (channel->askpass == NULL)
        return;
    if (text == NULL) {
        give_up(channel,
                "its login asked a question, and got no answer; use ssh-add or ssh-copy-id, "
                "and accept its host key with ssh");
        return;
    }
    steps_set_timeout(&channel->steps, channel->steps.timeout);
    channel->stepped_at = clock_seconds();
    askpass_answer(channel->askpass, text);
}

static void on_prepared(void *owner)
{
    static const struct handshake_handler handler = {on_progress, on_daemon_ready,
                                                     on_handshake_ended};
    struct channel *channel = owner;
    struct backend_request attempt = {channel->connector,
                                      channel->route,
                                      &channel->target,
                                      channel->prepare.access,
                                      &channel->prepare.addresses,
                                      .skips_cache = channel->failed_copies > 0,
                                      .needs_sh = channel->needs_sh,
                                      .avoids_master = channel->avoids_master};
    struct error err;

    channel->stepped_at = clock_seconds();
    channel->is_stale = false;
    if (channel->route == ROUTE_SSH && channel->target.may_ask)
        attempt.askpass = channel->askpass =
            askpass_open(channel->connector->base, on_question, channel);

    if (lies_outside_allocation(channel))
        leave_allocation(channel, xasprintf("job %s has no host of that name", slurm_job_id()));
    else if (backend_start(&channel->backend, &attempt, &err) < 0)
        give_up(channel, err.text);
    else
        channel->handshake = handshake_start(channel->connector->base, channel->backend.stream,
                                             &channel->connector->images, &handler, channel);
}

struct channel *channel_open(struct connector *connector, const struct link_target *target,
                             bool avoids_master, const struct channel_handler *handler, void *owner)
{
    static const struct prepare_handler prepare_handler = {on_prepared, on_login_failed};
    int limit = connector->settings->most_connecting;
    struct channel *channel = xmalloc(sizeof *channel);
    const char *reason;

    *channel = (struct channel){
        .connector = connector,
        .handler = handler,
        .owner = owner,
        .target = *target,
        .route = route_choose(connector->settings, target, &reason),
        .is_connecting = true,
        .avoids_master = avoids_master,
        .prepare = {.connector = connector,
                    .steps = &channel->steps,
                    .target = &channel->target,
                    .handler = &prepare_handler,
                    .owner = channel},
        .backend = NO_BACKEND,
    };
    channel->reason = xstrdup(reason);
    if (channel->route == ROUTE_LIBSSH2 && route_prefers_slurm(connector->settings))
        channel->slurm_error = xstrdup(reason);
    connector_begin(connector);
    steps_init(&channel->steps, connector, (struct step){on_timeout, channel});
    if (limit > 0)
        steps_queue(&channel->steps, &channel->ticket, "links", limit,
                    (struct step){start, channel});
    else
        start(channel);
    return channel;
}

bool channel_wants_key(const struct channel *channel)
{
    return route_reconnects(channel->route, channel->connector->settings);
}

const char *channel_kind(const struct channel *channel)
{
    return route_name(channel->route);
}

const char *channel_reason(const struct channel *channel)
{
    return channel->reason;
}

const char *channel_take_slurm_error(struct channel *channel)
{
    bool is_news = !channel->has_warned;

    channel->has_warned = true;
    return is_news ? channel->slurm_error : NULL;
}

void channel_close(struct channel *channel)
{
    if (channel == NULL)
        return;
    /* The host's sshd tells the daemon when ssh has gone, so ssh need not be waited for; but it
     * may be the master of a connection that others use. */
    struct ssh_access *access = channel->prepare.access;
    bool hurry = channel->route == ROUTE_SSH && access && !access->shares_connection;

    stop_connecting(channel);

    backend_release(&channel->backend, hurry ? RELEASE_TERMINATE : RELEASE_WAIT);
    access_release(access);
    steps_clear(&channel->steps);
    free(channel->reason);
    free(channel->slurm_error);
    free(channel->failure);
    free(channel);
}
