#include "hnp/run/torch.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

/* Sets a variable, unless the user set it with an option: a firewall may admit only a certain
 * port. */
static __attribute__((format(printf, 4, 5))) void add(const struct job *job, struct strv *variables,
                                                      const char *name, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    CLEANUP_FREE char *value = xvasprintf(format, arguments);

    va_end(arguments);
    if (!env_get(&job->spec.programs[0].env, name))
        env_set(variables, name, value);
}

static struct subnet_text master_address(const struct job *job)
{
    if (job->map->used_host_count == 1 && !job->run->network.has_tunnel)
        return (struct subnet_text){"127.0.0.1"};
    return run_network_address(&job->run->network, job_host_of(job, 0));
}

static void add_rendezvous(const struct job *job, struct strv *variables)
{
    struct subnet_text chosen = master_address(job);
    const char *address = chosen.text[0] ? chosen.text : job_host_of(job, 0)->name;
    bool is_ipv6 = strchr(address, ':');
    CLEANUP_FREE char *coordinator =
        xasprintf(is_ipv6 ? "[%s]:%d" : "%s:%d", address, job->ports.jax);

    add(job, variables, "MASTER_ADDR", "%s", address);
    add(job, variables, "MASTER_PORT", "%d", job->ports.torch);
    add(job, variables, "JAX_COORDINATOR_ADDRESS", "%s", coordinator);
    add(job, variables, "JAX_NUM_PROCESSES", "%d", job->map->rank_count);
    /* JAX uses the OMPI_COMM_WORLD_ variables only if this one is set. */
    add(job, variables, "OMPI_MCA_orte_hnp_uri", "0.0;%s://%s", is_ipv6 ? "tcp6" : "tcp",
        coordinator);
}

static void add_own(struct plan_rank *rank)
{
    struct strv *variables = &rank->variables;
    const char *gpus = env_get(variables, "MUSTER_GPUS");

    env_set_number(variables, "RANK", rank->rank);
    env_set_number(variables, "ROLE_RANK", rank->rank);
    env_set_number(variables, "LOCAL_RANK", rank->local_rank);
    env_set_number(variables, "JAX_PROCESS_ID", rank->rank);
    if (gpus)
        env_set(variables, "JAX_LOCAL_DEVICE_IDS", gpus);
}

void torch_add_variables(const struct job *job, int host_index, struct plan_message *plan)
{
    const struct map *map = job->map;
    struct strv *variables = &plan->variables;

    for (int i = 0; i < plan->rank_count; i++)
        add_own(&plan->ranks[i]);
    env_set(&plan->defaults, "PYTHONUNBUFFERED", "1");
    /* MKL takes a local size variable as a sign of MPI, and then uses one thread unless it is told
     * that MPI supports more. 1 is MPI_THREAD_FUNNELED. */
    env_set(&plan->defaults, plan->rank_count > 1 ? "OMP_NUM_THREADS" : "I_MPI_THREAD_LEVEL", "1");
    add_rendezvous(job, variables);
    add(job, variables, "WORLD_SIZE", "%d", map->rank_count);
    add(job, variables, "LOCAL_WORLD_SIZE", "%d", map->hosts[host_index].rank_count);
    add(job, variables, "GROUP_RANK", "%d", map->hosts[host_index].position);
    add(job, variables, "GROUP_WORLD_SIZE", "%d", map->used_host_count);
    add(job, variables, "ROLE_NAME", "default");
    add(job, variables, "ROLE_WORLD_SIZE", "%d", map->rank_count);
    add(job, variables, "TORCHELASTIC_RESTART_COUNT", "%d", job->run->attempts.restarts);
    add(job, variables, "TORCHELASTIC_MAX_RESTARTS", "%d", job->request->spec->max_restarts);
    add(job, variables, "TORCHELASTIC_USE_AGENT_STORE", "False");
    add(job, variables, "TORCHELASTIC_RUN_ID", "%016llx",
        (unsigned long long)hash_bytes(job->request->keepers.name,
                                       strlen(job->request->keepers.name)));
    if (!env_get(&job->request->spec->inherited, "TORCH_NCCL_ASYNC_ERROR_HANDLING"))
        add(job, variables, "TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
}
