#include "transport/connect/backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "transport/remote/tail.h"
#include "util/os/old_glibc.h"

int backend_spawn(struct backend *backend, struct reaper *reaper, struct child_command command,
                  struct error *err)
{
    backend->child = child_start(reaper, &command, &backend->stream, err);
    strv_clear(&command.argv);
    strv_clear(&command.env);
    return backend->child ? 0 : -1;
}

static int start_script(struct backend *backend, const struct backend_request *attempt,
                        const struct script *script, struct error *err)
{
    const struct link_settings *settings = attempt->connector->settings;
    const struct link_target *target = attempt->target;
    struct reaper *reaper = attempt->connector->reaper;

    if (attempt->route == ROUTE_LIBSSH2) {
        struct login login = {attempt->access, *attempt->addresses, settings->connect_timeout,
                              .has_no_fallback = settings->launcher == LAUNCHER_LIBSSH2,
                              .command = script_command(script)};

        backend->session =
            session_start(attempt->connector->base, &attempt->connector->pump_threads, login,
                          &backend->stream, err);
        free(login.command);
        return backend->session ? 0 : -1;
    }
    if (attempt->route == ROUTE_SSH)
        return backend_spawn(backend, reaper,
                             command_for_ssh(settings, target, attempt->access, script,
                                             attempt->askpass, attempt->avoids_master),
                             err);
    if (target->port || (target->user && attempt->route == ROUTE_SLURM))
        return fail(err, "only ssh takes a %s with a host's name", target->port ? "port" : "user");
    if (attempt->route == ROUTE_SLURM) {
        const struct slurm_grant *grant =
            table_get(&attempt->connector->slurm.grants, target->name);

        return backend_spawn(backend, reaper, command_for_slurm(target, grant, script), err);
    }
    if (target->name[0] == '-' || (target->user && target->user[0] == '-'))
        return fail(err, "the launch agent would take that name for an option");
    return backend_spawn(backend, reaper, command_for_agent(settings, target, script), err);
}

int backend_start(struct backend *backend, const struct backend_request *attempt, struct error *err)
{
    struct connector *connector = attempt->connector;
    const struct link_settings *settings = connector->settings;

    if (attempt->route == ROUTE_LOCAL)
        return backend_spawn(backend, connector->reaper, command_for_daemon(settings), err);
    if (!settings->daemon_path && !connector->images.count &&
        images_open(&connector->images, err) < 0)
        return -1;
    struct script script = {
        .daemon_path = settings->daemon_path,
        .images = &connector->images,
        .wait_seconds = login_wait_seconds(settings),
        .checks_stdin =
            settings->agent.count || (attempt->route == ROUTE_SSH && settings->agent_args.count),
        .skips_cache = attempt->skips_cache,
        .needs_sh = attempt->needs_sh,
        .sends_key = route_reconnects(attempt->route, settings),
    };

    return start_script(backend, attempt, &script, err);
}

bool backend_ended(struct backend *backend, struct ending *ending)
{
    int status;

    *ending = (struct ending){.outcome = OUTCOME_UNKNOWN};
    if (backend->session)
        return session_ended(backend->session, ending);
    bool ended = child_ended(backend->child, &status);

    last_lines(child_stderr(backend->child), &ending->why);
    if (!ended)
        return false;
    ending->outcome = OUTCOME_EXITED;
    ending->status = WEXITSTATUS(status);
    if (WIFSIGNALED(status)) {
        const char *name = sigabbrev_np(WTERMSIG(status));

        snprintf(ending->signal, sizeof ending->signal, "%s", name ? name : "RT");
    }
    return true;
}

void backend_release(struct backend *backend, enum release_mode mode)
{
    if (backend->stream >= 0)
        close(backend->stream);
    child_release(backend->child, mode);
    session_free(backend->session);
    *backend = NO_BACKEND;
}
