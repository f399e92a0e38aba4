#include "transport/connect/explain.h"

#include <string.h>

#include "transport/ssh/client/advice.h"
#include "util/status.h"

#define INSTALL_ADVICE "install muster there, on the PATH or named with --daemon-path"

static const char *program_name(enum route route, const struct link_settings *settings)
{
    if (route == ROUTE_SLURM)
        return "srun";
    return settings->agent.count ? settings->agent.items[0] : "ssh";
}

/* "exited with status 1 (its last output)" */
static struct error describe_end(const struct ending *ending, const char *words)
{
    struct error text;

    if (ending->outcome != OUTCOME_EXITED)
        error_set(&text, "closed its output");
    else if (ending->signal[0])
        error_set(&text, "was killed by SIG%s", ending->signal);
    else
        error_set(&text, "exited with status %d", ending->status);
    if (words[0])
        error_set(&text, "%s (%s)", text.text, words);
    return text;
}

static void explain_no_stdin(const struct link_settings *settings, struct error *why)
{
    error_set(why,
              "the launch agent %s does not carry stdin, which muster needs; use one that does, "
              "such as ssh without -n or kubectl exec -i",
              program_name(ROUTE_AGENT, settings));
}

static void explain_no_script(enum route route, const struct link_settings *settings,
                              const struct ending *ending, const char *how, struct error *why)
{
    const char *program = program_name(route, settings);
    bool succeeded = ending->outcome == OUTCOME_EXITED && !ending->status && !ending->signal[0];

    if (route == ROUTE_LOCAL)
        error_set(why, "muster's daemon %s before it was ready", how);
    else if (route == ROUTE_AGENT && succeeded)
        error_set(why,
                  "the launch agent %s %s before muster had started; it must stay until the "
                  "command ends, and carry its stdin and stdout",
                  program, how);
    else if (route == ROUTE_AGENT)
        error_set(why, "the launch agent %s %s; it is called as: AGENT HOST SHELL-COMMAND", program,
                  how);
    else if (route == ROUTE_SLURM)
        error_set(why, "srun %s; check the allocation, or use --launcher ssh", how);
    else
        error_set(why,
                  "the login %s without running muster; check the account's shell, its start-up "
                  "files and any ForceCommand",
                  how);
}

/* Returns false unless the script gave up, and said why. */
static bool explain_status(const struct link_settings *settings, const struct handshake *state,
                           struct error *why)
{
    const char *detail = tail_text(&state->detail);

    if (state->status == SCRIPT_NO_STDIN || state->status == SCRIPT_TESTS_STDIN)
        explain_no_stdin(settings, why);
    else if (state->status == SCRIPT_NOT_FOUND)
        error_set(why, "%s was not found there; correct --daemon-path, or leave it out",
                  settings->daemon_path);
    else if (state->status == SCRIPT_WRONG_MACHINE)
        error_set(why, "this muster cannot run on its architecture, %s; %s" INSTALL_ADVICE, detail,
                  state->images->count == 1
                      ? "a release archive's runs on x86_64 and aarch64, or else "
                      : "");
    else if (state->status == SCRIPT_NO_DIRECTORY)
        error_set(why, "no directory can hold and run a copy of muster (%s); " INSTALL_ADVICE,
                  detail);
    else if (state->status == SCRIPT_CANNOT_RUN)
        error_set(why, "the copy of muster does not run there%s (%s); " INSTALL_ADVICE,
                  strstr(detail, "GLIBC_") ? ", as its libc is older than this build's" : "",
                  detail);
    else
        return false;
    return true;
}

void explain_no_daemon(enum route route, const struct link_settings *settings,
                       const struct handshake *state, const struct ending *ending,
                       struct error *why)
{
    struct error words = ending->why;

    if (words.text[0] == '\0')
        last_lines(tail_text(&state->noise), &words);
    struct error how = describe_end(ending, words.text);

    if (state->flooded)
        error_set(why, "the login prints without end; check the account's start-up files");
    else if (explain_status(settings, state, why))
        return;
    else if (state->status == SCRIPT_SILENT)
        explain_no_script(route, settings, ending, how.text, why);
    else if (state->status >= SCRIPT_NO_COPY && state->status <= SCRIPT_WANTS_CONTENT)
        error_set(why, "the shell that was taking a copy of muster %s; " INSTALL_ADVICE, how.text);
    else
        error_set(why, "%s %s before it was ready",
                  settings->daemon_path ? settings->daemon_path : "muster's daemon", how.text);
}

void explain_openssh(const struct ssh_access *access, const char *stderr_text, const char *reason,
                     bool was_answered, struct ending *ending)
{
    if (was_answered && strstr(stderr_text, ": Permission denied (")) {
        ending_set(ending, OUTCOME_FAILED, "ssh refused what you typed; try it yourself: ssh %s",
                   access->destination);
    } else if (ending->status == SSH_OWN_FAILURE) {
        advise_from_openssh(access, stderr_text, ending);
    } else if (ending->status == STATUS_NOT_FOUND && starts_with(stderr_text, "cannot run ")) {
        ending_set(ending, OUTCOME_FAILED,
                   "%s; install OpenSSH's client, which this host needs (%s)", ending->why.text,
                   reason);
    }
}

static const char *awaited(const struct prepare *host, const struct backend *backend,
                           const struct handshake *state, bool has_retried)
{
    if (host->readable)
        return host->route == ROUTE_SLURM ? "scontrol" : "ssh -G to give its settings";
    if (host->reader.worker)
        return "your account and its ssh files to be read here";
    if (state == NULL)
        return has_retried ? "sshd to take a connection" : "its name to resolve";
    if (state->status >= SCRIPT_NO_COPY && state->status <= SCRIPT_WANTS_CONTENT)
        return "it to take a copy of muster";
    if (state->status != SCRIPT_SILENT || host->route == ROUTE_LOCAL)
        return "muster's daemon to start";
    if (backend->session)
        return session_stage(backend->session);
    if (host->route == ROUTE_SSH)
        return "ssh to log in and the shell's start-up files to end";
    return host->route == ROUTE_SLURM ? "srun" : "the launch agent";
}

void explain_timeout(const struct prepare *host, const struct backend *backend,
                     const struct handshake *state, bool has_retried, struct error *why)
{
    const struct link_settings *settings = host->connector->settings;
    struct child *child = host->readable ? host->query.child : backend->child;
    struct error words;

    last_lines(child ? child_stderr(child) : "", &words);
    if (state && state->status == SCRIPT_TESTS_STDIN)
        explain_no_stdin(settings, why);
    else
        error_set(why,
                  "timed out after %g s waiting for %s%s%s; check the host, or raise "
                  "--connect-timeout",
                  settings->connect_timeout, awaited(host, backend, state, has_retried),
                  words.text[0] ? ", which said: " : "", words.text);
}

void explain_loss(enum route route, const struct ending *ending, const char *wire_why,
                  struct error *why)
{
    bool is_direct = route == ROUTE_LOCAL || route == ROUTE_LIBSSH2;
    struct error how = describe_end(ending, ending->why.text);

    if (ending->outcome == OUTCOME_FAILED)
        *why = ending->why;
    else if (ending->outcome == OUTCOME_UNKNOWN && wire_why)
        error_set(why, "cut off muster's daemon: %s", wire_why);
    else if (route == ROUTE_SSH && ending->status == SSH_OWN_FAILURE)
        error_set(why, "the ssh connection was closed, or muster's daemon killed: ssh %s",
                  how.text);
    else if (is_direct)
        error_set(why, "muster's daemon %s", how.text);
    else
        error_set(why, "muster's daemon is gone: its %s link %s", route_name(route), how.text);
}
