#include "keeper/network/settings.h"

#include <net/if.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/start/config_files.h"
#include "keeper/start/shims.h"
#include "util/alloc.h"
#include "util/network/tunnel.h"
#include "util/network/variables.h"
#include "util/os/elf_file.h"
#include "util/path.h"

#define INCLUDE_KEY "btl_tcp_if_include"
#define EXCLUDE_KEY "btl_tcp_if_exclude"

/* Open MPI aborts at MPI_Init if both its lists are set, wherever each comes from, and a script
 * sets its variables after ours. No setting avoids that: our own list of exclusions would replace
 * the user's, or lose to their list of inclusions with the same abort. So the program and the files
 * in its arguments are searched for the name, and on a match the choice is left to the user. */
static bool open_mpi_excludes(const struct local_program *program)
{
    bool found = file_mentions(program->file, EXCLUDE_KEY);

    for (int i = 1; i < program->argv.count && !found; i++) {
        CLEANUP_FREE char *path = path_from(program->directory, program->argv.items[i]);

        found = strstr(program->argv.items[i], EXCLUDE_KEY) || file_mentions(path, EXCLUDE_KEY);
    }
    return found || open_mpi_files_mention(program, EXCLUDE_KEY);
}

static bool is_in_files(const struct local_program *program, const char *name)
{
    const char *home = env_get(&program->env, "HOME");

    if (strcmp(name, OPEN_MPI_INCLUDE) == 0)
        return open_mpi_files_mention(program, INCLUDE_KEY) || open_mpi_excludes(program);
    if (starts_with(name, "UCX_"))
        return any_file_mentions(home, "ucx.conf", name) ||
               file_mentions("/etc/ucx/ucx.conf", name);
    if (starts_with(name, "NCCL_"))
        return any_file_mentions(home, ".nccl.conf", name) || file_mentions("/etc/nccl.conf", name);
    return starts_with(name, "FI_") && file_mentions("/etc/libfabric.conf", name);
}

/* A file's list of exclusions can be overridden only by another. */
static void exclude_all_but_tunnel(struct local_job *job, struct strv *env)
{
    struct if_nameindex *all = if_nameindex();
    struct text list;

    fputs("sppp", text_open(&list)); /* as by default; the list may not be empty */
    for (const struct if_nameindex *one = all; one && one->if_name; one++)
        if (strcmp(one->if_name, TUNNEL_INTERFACE) != 0)
            fprintf(list.file, ",%s", one->if_name);
    env_unset(env, OPEN_MPI_INCLUDE);
    local_job_set_default(job, env, OPEN_MPI_EXCLUDE, text_close(&list));
    free(list.bytes);
    if (all)
        if_freenameindex(all);
}

static int preload_tunnel(struct local_job *job, struct local_program *program, struct error *err)
{
    const char *obstacle = elf_preload_obstacle(program->file);

    if (obstacle && !job->plan->direct_ip)
        return fail(err,
                    "--network ssh cannot serve %s: it is %s, so it loads no library of muster's; "
                    "link it dynamically, or if it only starts another program, put env before it",
                    program->file, obstacle);
    if (shim_preload(SHIM_TUNNEL, job->run->files, &program->env, err) < 0 && !job->plan->direct_ip)
        return fail(err, "--network ssh cannot work on this host: %s", err->text);
    return 0;
}

/* A tunnel that the user did not ask for refuses no program, which may well need no network. If it
 * does start MPI, keeper/run/static_check.h finds it. */
static int enter_tunnel(struct local_job *job, struct local_program *program, struct error *err)
{
    if (job->run->files->tunnel_socket[0] == '\0')
        return fail(err, "the daemon has no socket for the tunnel; raise the limit on open files "
                         "(ulimit -n)");
    if (preload_tunnel(job, program, err) < 0)
        return -1;
    env_set_number(&program->env, TUNNEL_DIRECT_VARIABLE, job->plan->direct_ip);
    env_set(&program->env, TUNNEL_ADDRESS_VARIABLE, job->plan->tunnel);
    env_set(&program->env, TUNNEL_SOCKET_VARIABLE, job->run->files->tunnel_socket);
    if (open_mpi_excludes(program))
        exclude_all_but_tunnel(job, &program->env);
    return 0;
}

int network_settings_apply(struct local_job *job, struct local_program *program, struct error *err)
{
    const struct plan_message *plan = job->plan;
    struct strv *env = &program->env;

    if (plan->tunnel)
        env_unset(env, OPEN_MPI_EXCLUDE);
    for (int i = 0; i < plan->network.count; i++) {
        const char *entry = plan->network.items[i], *value = strchr(entry, '=');
        CLEANUP_FREE char *name = xstrndup(entry, strcspn(entry, "="));

        if (plan->tunnel && network_variable_names_interfaces(entry))
            env_unset(env, name); /* no other interface leads into the tunnel */
        if (value && !network_variable_is_stated(entry, env) &&
            (plan->tunnel || !is_in_files(program, name)))
            local_job_set_default(job, env, name, value + 1);
    }
    return plan->tunnel ? enter_tunnel(job, program, err) : 0;
}
