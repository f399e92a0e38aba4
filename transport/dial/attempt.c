/* One attempt to start a daemon and hear its marker, and what follows if it fails. */
#include <stdlib.h>
#include <string.h>

#include "transport/dial/explain.h"
#include "transport/dial/image.h"
#include "transport/dial/state.h"
#include "transport/ssh/advice.h"
#include "util/alloc.h"
#include "util/os/build_id.h"
#include "util/os/clock.h"
#include "util/status.h"

static const double ECHO_SECONDS = 5; /* for a line to reach a script that is running */
static const double FIRST_PAUSE_SECONDS = 0.05, LONGEST_PAUSE_SECONDS = 1;

enum {
    MOST_DROPS = 12,
};

void attempt_clear(struct dial *dial)
{
    greeting_free(dial->greeting);
    dial->greeting = NULL;
    if (!dial->is_up)
        carrier_release(&dial->carrier,
                        dial->route == ROUTE_LOCAL ? FAREWELL_WAIT : FAREWELL_TERMINATE_ALL);
}

static void start_over(struct dial *dial, double pause)
{
    attempt_clear(dial);
    approach_clear(dial);
    dial_later(dial, approach_start, pause);
}

/* Doubles each time, and is uneven so that those dropped together do not return together. */
static double pause_after_drop(int drops)
{
    double pause = FIRST_PAUSE_SECONDS * (1 << drops), now = clock_seconds();
    double share = 0.5 + (double)(hash_bytes(&now, sizeof now) % 500) / 1000;

    return share * (pause < LONGEST_PAUSE_SECONDS ? pause : LONGEST_PAUSE_SECONDS);
}

void attempt_failed(struct dial *dial, const struct ending *ending)
{
    struct error why = ending->why;

    if (ending->outcome == OUTCOME_DROPPED && dial->drops < MOST_DROPS) {
        start_over(dial, pause_after_drop(dial->drops++));
    } else if (ending->outcome == OUTCOME_UNREACHABLE && ++dial->misses < dial->access->attempts) {
        start_over(dial, LONGEST_PAUSE_SECONDS);
    } else if (ending->outcome != OUTCOME_UNABLE) {
        dial_fail(dial, why.text);
    } else if (dial->dialer->settings->launcher == LAUNCHER_LIBSSH2) {
        error_set(&why, "--launcher libssh2 cannot log in: %s; leave it out to use ssh", why.text);
        dial_fail(dial, why.text);
    } else {
        start_over(dial, 0);
        dial_switch(dial, ROUTE_SSH, why.text);
    }
}

/* The host may lie outside the allocation, or srun be missing where its variables are not. */
static void leave_slurm(struct dial *dial, const struct ending *ending)
{
    dial->detour = xasprintf("srun failed: %s", ending->why.text);
    start_over(dial, 0);
    dial_switch(dial, ROUTE_LIBSSH2, dial->detour);
}

static void judge_ssh(struct dial *dial, struct ending *ending)
{
    const char *said = child_said(dial->carrier.child);

    if (ending->status == SSH_OWN_FAILURE) {
        advise_from_openssh(dial->access, said, ending);
    } else if (ending->status == STATUS_NOT_FOUND && starts_with(said, "cannot run ")) {
        ending->outcome = OUTCOME_FAILED;
        error_set(&ending->why, "%s; install OpenSSH's client, which this host needs (%s)",
                  ending->why.text, dial->reason);
    }
}

static void judge(struct dial *dial)
{
    const struct link_settings *settings = dial->dialer->settings;
    const struct heard *heard = greeting_heard(dial->greeting);
    struct ending ending;
    struct error why;

    carrier_ended(&dial->carrier, &ending);
    if (dial->route == ROUTE_SSH && heard->cue == CUE_NONE)
        judge_ssh(dial, &ending);
    if (ending.outcome != OUTCOME_EXITED && ending.outcome != OUTCOME_UNKNOWN) {
        attempt_failed(dial, &ending);
    } else if (heard->cue == CUE_CACHED && !dial->distrusts_cache) {
        dial->distrusts_cache = true; /* the copy is damaged, or is another machine's */
        start_over(dial, 0);
    } else if (dial->route == ROUTE_SLURM && heard->cue == CUE_NONE &&
               settings->launcher == LAUNCHER_AUTO) {
        leave_slurm(dial, &ending);
    } else {
        explain_no_greeting(dial->route, settings, heard, &ending, &why);
        dial_fail(dial, why.text);
    }
}

static const char *awaited(const struct dial *dial)
{
    enum cue cue = dial->greeting ? greeting_heard(dial->greeting)->cue : CUE_NONE;

    if (dial->query)
        return "ssh -G to give its settings";
    if (dial->greeting == NULL)
        return dial->drops || dial->misses ? "sshd to take a connection" : "its name to resolve";
    if (cue == CUE_SEARCH || cue == CUE_SEND)
        return "it to take a copy of muster";
    if (cue != CUE_NONE || dial->route == ROUTE_LOCAL)
        return "muster's daemon to start";
    if (dial->carrier.session)
        return session_stage(dial->carrier.session);
    if (dial->route == ROUTE_SSH)
        return "ssh to log in and the shell's start-up files to end";
    return dial->route == ROUTE_SLURM ? "srun" : "the launch agent";
}

void attempt_timed_out(struct dial *dial)
{
    const struct link_settings *settings = dial->dialer->settings;
    struct error why, words = {""};

    if (dial->carrier.child)
        last_words(child_said(dial->carrier.child), &words);
    if (dial->greeting && greeting_heard(dial->greeting)->cue == CUE_SPEAK)
        explain_deafness(settings, &why);
    else
        error_set(&why,
                  "timed out after %g s waiting for %s%s%s; check the host, or raise "
                  "--connect-timeout",
                  settings->connect_timeout, awaited(dial), words.text[0] ? ", which said: " : "",
                  words.text);
    dial_fail(dial, why.text);
}

static void on_progress(void *owner)
{
    struct dial *dial = owner;
    bool tests_stdin = greeting_heard(dial->greeting)->cue == CUE_SPEAK;

    approach_logged_in(dial);
    dial_allow(dial, tests_stdin ? ECHO_SECONDS : dial->dialer->settings->connect_timeout);
}

static void on_greeted(void *dial, struct bytes rest)
{
    dial_succeed(dial, rest);
}

static void on_ended(void *dial)
{
    dial_await_end(dial, judge);
}

static int start_child(struct dial *dial, struct command command, struct error *err)
{
    dial->carrier.child = child_start(dial->dialer->reaper, &command, &dial->carrier.stream, err);
    command_clear(&command);
    return dial->carrier.child ? 0 : -1;
}

static int start_session(struct dial *dial, const struct script *script, struct error *err)
{
    char *command = script_command(script);
    struct session_request request = {dial->access, &dial->addresses, command,
                                      dial->dialer->settings->connect_timeout};

    dial->carrier.session = session_start(dial->dialer->base, &request, &dial->carrier.stream, err);
    free(command);
    return dial->carrier.session ? 0 : -1;
}

static int start_script(struct dial *dial, const struct script *script, struct error *err)
{
    const struct link_settings *settings = dial->dialer->settings;
    const struct link_target *target = &dial->target;

    if (dial->route == ROUTE_LIBSSH2)
        return start_session(dial, script, err);
    if (dial->route == ROUTE_SSH)
        return start_child(dial, command_for_ssh(settings, target, dial->access, script), err);
    if (target->port || (target->user && dial->route == ROUTE_SLURM))
        return fail(err, "only ssh takes a %s with a host's name", target->port ? "port" : "user");
    if (dial->route == ROUTE_SLURM)
        return start_child(dial, command_for_slurm(target, script), err);
    if (target->name[0] == '-' || (target->user && target->user[0] == '-'))
        return fail(err, "the launch agent would take that name for an option");
    return start_child(dial, command_for_agent(settings, target, script), err);
}

static int start_remote(struct dial *dial, struct error *err)
{
    struct dialer *dialer = dial->dialer;
    const struct link_settings *settings = dialer->settings;

    if (!settings->daemon_path && !dialer->image.start && image_open(&dialer->image, err) < 0)
        return -1;
    char *id = build_id();
    struct script script = {
        .daemon_path = settings->daemon_path,
        .build_id = id,
        .image_size = dialer->image.size,
        .checks_stdin =
            settings->agent.count || (dial->route == ROUTE_SSH && settings->agent_args.count),
        .distrusts_cache = dial->distrusts_cache,
    };
    int result = start_script(dial, &script, err);

    free(id);
    return result;
}

void attempt_start(struct dial *dial)
{
    static const struct greeting_handler handler = {on_progress, on_greeted, on_ended};
    struct error err;
    int result = dial->route == ROUTE_LOCAL ? start_child(dial, command_for_daemon(), &err)
                                            : start_remote(dial, &err);

    if (result < 0)
        dial_fail(dial, err.text);
    else
        dial->greeting = greeting_start(dial->dialer->base, dial->carrier.stream,
                                        dial->dialer->image, &handler, dial);
}
