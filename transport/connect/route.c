#include "transport/connect/route.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/environment.h"
#include "util/os/open_files.h"

/* A local daemon has no network to lose, and srun's step ends with its link. */
bool route_reconnects(enum route route, const struct link_settings *settings)
{
    return settings->reconnect > 0 && route != ROUTE_LOCAL && route != ROUTE_SLURM;
}

const char *route_name(enum route route)
{
    static const char *const names[] = {"local", "libssh2", "ssh", "agent", "slurm"};

    return names[route];
}

static enum route because(enum route route, const char *why, const char **reason)
{
    *reason = why;
    return route;
}

bool route_prefers_slurm(const struct link_settings *settings)
{
    return slurm_job_id() && settings->launcher == LAUNCHER_AUTO && settings->agent.count == 0;
}

/* salloc's shell is not part of the job even on an allocated host, so srun is needed there too. */
static bool needs_step_here(const struct link_settings *settings, const struct link_target *target)
{
    bool uses_slurm =
        route_prefers_slurm(settings) || (slurm_job_id() && settings->launcher == LAUNCHER_SLURM);

    return uses_slurm && !getenv("SLURMD_NODENAME") && !target->user &&
           strcasecmp(target->name, "localhost") != 0;
}

enum route route_choose(const struct link_settings *settings, const struct link_target *target,
                        const char **reason)
{
    static const char asked[] = "chosen with --launcher";

    if (link_target_is_here(target) && !needs_step_here(settings, target))
        return because(ROUTE_LOCAL, "this machine", reason);
    if (settings->launcher == LAUNCHER_LOCAL)
        return because(ROUTE_LOCAL, asked, reason);
    if (settings->launcher == LAUNCHER_LIBSSH2)
        return because(ROUTE_LIBSSH2, asked, reason);
    if (settings->launcher == LAUNCHER_SLURM)
        return because(ROUTE_SLURM, asked, reason);
    if (settings->agent.count) {
        bool is_ssh = strcmp(basename(settings->agent.items[0]), "ssh") == 0;

        return because(is_ssh ? ROUTE_SSH : ROUTE_AGENT, "named as the launch agent", reason);
    }
    if (settings->launcher == LAUNCHER_SSH)
        return because(ROUTE_SSH, asked, reason);
    if (!route_prefers_slurm(settings))
        return because(ROUTE_LIBSSH2, "an ordinary ssh set-up", reason);
    if (target->user || target->port)
        return because(ROUTE_LIBSSH2, "srun takes no user or port", reason);
    return because(ROUTE_SLURM, "inside a Slurm allocation", reason);
}

void route_user_options(const struct link_settings *settings, struct strv *options)
{
    if (settings->agent.count)
        strv_add_vector(options, settings->agent.items + 1);
    strv_add_all(options, &settings->agent_args);
}

/* Whether a login would give a daemon this variable. The others are sent with each run. */
static bool is_for_daemon(const char *entry)
{
    static const char *const prefixes[] = {"PATH=",         "LD_LIBRARY_PATH=", "ASAN_OPTIONS=",
                                           "LSAN_OPTIONS=", "TSAN_OPTIONS=",    "UBSAN_OPTIONS="};

    for (int i = 0; i < COUNT_OF(prefixes); i++)
        if (starts_with(entry, prefixes[i]))
            return true;
    return env_describes_host(entry);
}

struct child_command command_for_daemon(const struct link_settings *settings)
{
    struct child_command command = {.is_muster = true, .is_silent = settings->is_detached};

    strv_split(&command.argv, "muster --daemon", " ");
    for (char **entry = environ; *entry; entry++)
        if (is_for_daemon(*entry))
            strv_add(&command.env, *entry);
    open_files_pass_on(&command.env);
    return command;
}

/* srun takes most SLURM_ variables as options, and those describe the job, not our one task. */
static bool is_for_srun(const char *entry)
{
    return is_for_daemon(entry) || starts_with(entry, "SLURM_CONF") ||
           starts_with(entry, "SLURM_CLUSTER_NAME=") || starts_with(entry, "SLURM_JWT=") ||
           starts_with(entry, "XDG_CACHE_HOME=");
}

static struct child_command slurm_command(void)
{
    struct child_command command = {0};

    for (char **entry = environ; *entry; entry++)
        if (is_for_srun(*entry))
            strv_add(&command.env, *entry);
    if (slurm_job_id())
        env_set(&command.env, "SLURM_JOB_ID", slurm_job_id());
    return command;
}

struct child_command command_for_scontrol(void)
{
    struct child_command command = slurm_command();

    command.dies_with_us = true;
    strv_split(&command.argv, "scontrol --details -- show job", " ");
    strv_add(&command.argv, slurm_job_id());
    return command;
}

struct child_command command_for_slurm(const struct link_target *target,
                                       const struct slurm_grant *grant, const struct script *script)
{
    struct child_command command = slurm_command();

    /* Without --unbuffered, Slurm holds output back until a newline. */
    strv_split(&command.argv,
               "srun --nodes=1 --ntasks=1 --overlap --whole --cpu-bind=none --mpi=none "
               "--unbuffered --quiet --chdir=/ --job-name=muster",
               " ");
    strv_take(&command.argv, xasprintf("--nodelist=%s", target->name));
    if (grant && grant->het_group >= 0)
        strv_take(&command.argv, xasprintf("--het-group=%d", grant->het_group));
    /* Or the step would ask for the whole job's GPUs, or for one task's. */
    if (grant && grant->gres[0])
        strv_take(&command.argv, xasprintf("--gres=%s", grant->gres));
    strv_split(&command.argv, "/bin/sh -c", " ");
    strv_take(&command.argv, script_text(script));
    return command;
}

static struct child_command remote_shell(const struct link_settings *settings)
{
    struct child_command command = {.dies_with_us = true};

    strv_add(&command.argv, settings->agent.count ? settings->agent.items[0] : "ssh");
    strv_add_vector(&command.env, environ);
    return command;
}

struct child_command command_for_agent(const struct link_settings *settings,
                                       const struct link_target *target,
                                       const struct script *script)
{
    struct child_command command = remote_shell(settings);

    route_user_options(settings, &command.argv);
    strv_take(&command.argv, target->user ? xasprintf("%s@%s", target->user, target->name)
                                          : xstrdup(target->name));
    strv_take(&command.argv, script_command(script));
    return command;
}

/* ssh keeps the first value that it is given, so the target's own come before the user's words. */
static void add_target_options(struct strv *argv, const struct link_settings *settings,
                               const struct link_target *target)
{
    if (target->user)
        strv_take(argv, xasprintf("-l%s", target->user));
    if (target->port)
        strv_take(argv, xasprintf("-p%d", target->port));
    route_user_options(settings, argv);
}

struct child_command command_for_ssh(const struct link_settings *settings,
                                     const struct link_target *target,
                                     const struct ssh_access *access, const struct script *script,
                                     const struct askpass *askpass, bool avoids_master)
{
    struct child_command command = remote_shell(settings);

    /* The ssh that connects to a jump host inherits no options, but does inherit this variable. */
    env_set(&command.env, "SSH_ASKPASS_REQUIRE", "never");
    if (askpass)
        askpass_add_variables(askpass, &command.env);
    else
        strv_add(&command.argv, "-oBatchMode=yes");
    if (avoids_master)
        strv_add(&command.argv, "-oControlPath=none");
    strv_add_all(&command.argv, &access->overrides);
    add_target_options(&command.argv, settings, target);
    if (access->ciphers)
        strv_take(&command.argv, xasprintf("-oCiphers=%s", access->ciphers));
    strv_split(&command.argv, "-T -x -oLogLevel=INFO --", " ");
    strv_add(&command.argv, target->name);
    strv_take(&command.argv, script_command(script));
    return command;
}

struct child_command command_for_query(const struct link_settings *settings,
                                       const struct link_target *target)
{
    struct child_command command = remote_shell(settings);

    add_target_options(&command.argv, settings, target);
    strv_split(&command.argv, "-T -G --", " ");
    strv_add(&command.argv, target->name);
    return command;
}
