#include "keeper/run/environment.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/os/exec.h"
#include "keeper/run/control.h"
#include "keeper/run/gpu_variables.h"
#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/table.h"

/* How the entries start that muster, or another launcher round it, gives to a rank. */
static const char *const identity_stems[] = {
    "HYDI_CONTROL_FD=",
    "MPIR_CVAR_CH3_INTERFACE_HOSTNAME=",
    "MPI_LOCALNRANKS=",
    "MPI_LOCALRANKID=",
    "MUSTER_ADDRESS=",
    "MUSTER_COMMAND=",
    "MUSTER_DIRECT_IP=",
    "MUSTER_GPUS=",
    "MUSTER_KEEPER=",
    "MUSTER_LOCAL_RANK=",
    "MUSTER_LOCAL_SIZE=",
    "MUSTER_RANK=",
    "MUSTER_SIZE=",
    "MUSTER_TUNNEL=",
    "OMPI_APP_CTX_NUM_PROCS=",
    "OMPI_ARGV=",
    "OMPI_COMMAND=",
    "OMPI_COMM_WORLD_",
    "OMPI_FILE_LOCATION=",
    "OMPI_FIRST_RANKS=",
    "OMPI_MCA_ess=",
    "OMPI_MCA_ess_base_jobid=",
    "OMPI_MCA_ess_base_num_procs=",
    "OMPI_MCA_ess_base_vpid=",
    "OMPI_MCA_initial_wdir=",
    "OMPI_MCA_orte_app_num=",
    "OMPI_MCA_orte_bound_at_launch=",
    "OMPI_MCA_orte_ess_",
    "OMPI_MCA_orte_hnp_uri=",
    "OMPI_MCA_orte_jobfam_session_dir=",
    "OMPI_MCA_orte_launch=",
    "OMPI_MCA_orte_local_daemon_uri=",
    "OMPI_MCA_orte_num_nodes=",
    "OMPI_MCA_orte_top_session_dir=",
    "OMPI_NUM_APP_CTX=",
    "OMPI_PARENT_PORT=",
    "OMPI_UNIVERSE_SIZE=",
    "OMPI_WORLD_",
    "PMIX_BFROP_BUFFER_TYPE=",
    "PMIX_DSTORE_",
    "PMIX_GDS_MODULE=",
    "PMIX_HOSTNAME=",
    "PMIX_ID=",
    "PMIX_NAMESPACE=",
    "PMIX_PTL_MODULE=",
    "PMIX_RANK=",
    "PMIX_SECURITY_MODE=",
    "PMIX_SERVER_",
    "PMIX_SYSTEM_TMPDIR=",
    "PMIX_VERSION=",
    "PMI_FD=",
    "PMI_HOSTNAME=",
    "PMI_ID=",
    "PMI_JOBID=",
    "PMI_PORT=",
    "PMI_RANK=",
    "PMI_SIZE=",
    "PMI_SPAWNED=",
};

static const char *const search_paths[] = {"PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "MANPATH"};

/* Open MPI 4's and 5's. In a directory of the run's own, their segments are known to be ours. */
static const char *const backing_settings[] = {
    "OMPI_MCA_btl_vader_backing_directory",
    "OMPI_MCA_btl_sm_backing_directory",
    "OMPI_MCA_osc_sm_backing_directory",
    "OMPI_MCA_osc_rdma_backing_directory",
};

bool offers_pmi(enum pmi_offer offer)
{
    return offer == OFFER_BOTH || offer == OFFER_PMI;
}

bool offers_pmix(enum pmi_offer offer)
{
    return offer == OFFER_BOTH || offer == OFFER_PMIX;
}

bool environment_is_rank_identity(const char *entry)
{
    for (int i = 0; i < COUNT_OF(identity_stems); i++)
        if (starts_with(entry, identity_stems[i]))
            return true;
    return starts_with(entry, "OMPI_MCA_") && strstr(entry, "_directory=" SHARED_MEMORY_STEM);
}

/* Sets `name` to `first`, followed by those directories of `second` that it lacks. */
static void join_paths(struct strv *env, const char *name, const char *first, const char *second)
{
    CLEANUP(strv_clear) struct strv have = {0}, more = {0};
    struct text joined;
    FILE *out = text_open(&joined);

    strv_split(&have, first, ":");
    strv_split(&more, second, ":");
    fprintf(out, "%s", first);
    for (int i = 0; i < more.count; i++)
        if (!strv_has(&have, more.items[i]))
            fprintf(out, "%s%s", ftell(out) ? ":" : "", more.items[i]);
    env_set(env, name, text_close(&joined));
    free(joined.bytes);
}

void environment_prepend(struct strv *env, const char *name, const char *first)
{
    join_paths(env, name, first, env_get(env, name));
}

static void put_first(struct strv *env, const char *name, const char *prefix, const char *folder)
{
    CLEANUP_FREE char *directory = xasprintf("%s/%s", prefix, folder);

    environment_prepend(env, name, directory);
}

static void put_inherited(struct strv *env, const struct strv *entries)
{
    for (int i = 0; i < entries->count; i++)
        if (strchr(entries->items[i], '=') && !environment_is_rank_identity(entries->items[i]))
            env_put(env, entries->items[i]);
}

/* A muster that runs inside a rank must not pass on libraries that exist only on that host. */
static void drop_shims(struct strv *env)
{
    const char *list = env_get(env, "LD_PRELOAD"), *first = list ? strstr(list, SHIM_STEM) : NULL;
    const char *colon = first ? memrchr(list, ':', (size_t)(first - list)) : NULL;

    if (colon) {
        CLEANUP_FREE char *others = xstrndup(list, (size_t)(colon - list));

        env_set(env, "LD_PRELOAD", others);
    } else if (first) {
        env_unset(env, "LD_PRELOAD");
    }
}

void environment_of_run(struct strv *env, char *const *login, const struct run_message *run)
{
    CLEANUP(strv_clear) struct strv own = {0};

    strv_add_vector(&own, login);
    put_inherited(env, &own);
    put_inherited(env, &run->env);
    drop_shims(env);
    gpu_variables_restore(env, &own, &run->env, run->is_local);
    for (int i = 0; i < COUNT_OF(search_paths); i++) {
        const char *sent = env_get(&run->env, search_paths[i]);

        if (sent)
            join_paths(env, search_paths[i], sent, env_get(&own, search_paths[i]));
    }
}

void environment_add_program(struct strv *env, const struct job_program *program,
                             const char *prefix)
{
    env_overlay(env, &program->env);
    if (prefix) {
        put_first(env, "PATH", prefix, "bin");
        put_first(env, "LD_LIBRARY_PATH", prefix, "lib");
    }
}

static void add_pmi(struct strv *env, struct local_job *job)
{
    if (!job->run->spec->pmi_port)
        env_set_number(env, "PMI_FD", RANK_PMI_FD);
    env_set_number(env, "PMI_SIZE", job->spec->size);
    env_set_number(env, "MPI_LOCALNRANKS", job->rank_count);
    if (job->spec->spawned)
        env_set(env, "PMI_SPAWNED", "1");
    if (offers_pmix(job->run->spec->offer)) /* MPICH 5 cannot choose between the two */
        local_job_set_default(job, env, "MPIR_CVAR_PMI_VERSION", "1");
}

/* Too long a variable would fail the exec. */
static void set_if_short(struct strv *env, const char *name, char *text)
{
    if (strlen(text) < 4096)
        env_set(env, name, text);
    free(text);
}

char *environment_list_programs(const struct job_message *job, enum program_list what)
{
    struct text list;
    FILE *out = text_open(&list);

    for (int i = 0, first = 0; i < job->program_count; first += job->programs[i++].size)
        fprintf(out, "%s%d", i ? " " : "", what == LIST_SIZES ? job->programs[i].size : first);
    return text_close(&list);
}

/* What Open MPI makes MPI_INFO_ENV from. */
static void add_start_info(struct strv *env, const struct job_message *job, int index,
                           const char *directory)
{
    const struct strv *argv = &job->programs[index].argv;

    env_set_number(env, "OMPI_NUM_APP_CTX", job->program_count);
    set_if_short(env, "OMPI_APP_CTX_NUM_PROCS", environment_list_programs(job, LIST_SIZES));
    set_if_short(env, "OMPI_FIRST_RANKS", environment_list_programs(job, LIST_FIRST_RANKS));
    env_set(env, "OMPI_COMMAND", basename(argv->items[0]));
    if (argv->count > 1)
        set_if_short(env, "OMPI_ARGV",
                     strv_join(&(struct strv){argv->items + 1, argv->count - 1}, " "));
    env_set(env, "OMPI_MCA_initial_wdir", directory);
}

static void add_open_mpi(struct strv *env, struct local_job *job)
{
    const char *name = job->run->spec->name;
    bool has_shm = access("/dev/shm", W_OK) == 0;
    char key[40];

    env_set_number(env, "OMPI_COMM_WORLD_SIZE", job->spec->size);
    env_set_number(env, "OMPI_COMM_WORLD_LOCAL_SIZE", job->rank_count);
    if (job->spec->universe > 0)
        env_set_number(env, "OMPI_UNIVERSE_SIZE", job->spec->universe);
    local_job_set_default(job, env, "OMPI_MCA_schizo",
                          "ompi"); /* or Open MPI 4 runs as singletons */
    /* Or libpmix drops all but a host's first warning on each topic, however they differ. */
    local_job_set_default(job, env, "OMPI_MCA_opal_base_help_aggregate", "0");

    env_set(env, "OMPI_MCA_orte_bound_at_launch", "1"); /* or it binds by its own settings */
    /* PSM2 wants one key for all who talk to each other. */
    snprintf(key, sizeof key, "%016" PRIx64 "-%016" PRIx64, hash_bytes(name, strlen(name)),
             hash_bytes(name, strlen(name) + 1));
    local_job_set_default(job, env, "OMPI_MCA_orte_precondition_transports", key);
    for (int i = 0; has_shm && i < COUNT_OF(backing_settings); i++)
        local_job_set_default(job, env, backing_settings[i], job->run->files->shared_memory.path);
    if (job->run->spec->survives) {
        env_set(env, "OMPI_MCA_mpi_ft_enable", "1");
        local_job_set_default(job, env, "OMPI_MCA_coll", "^han"); /* which crashes on a death */
    }
    if (job->plan->yield && !env_get(env, "OMPI_MCA_mpi_yield_when_idle") &&
        !env_get(env, "OMPI_MCA_mpi_oversubscribe")) {
        local_job_set_default(job, env, "OMPI_MCA_mpi_yield_when_idle", "1");
        local_job_set_default(job, env, "OMPI_MCA_mpi_oversubscribe", "1");
    }
}

void environment_add_job(struct strv *env, struct local_job *job, int program,
                         const char *directory)
{
    const struct plan_rank *first = job->plan->ranks;
    CLEANUP(strv_clear) struct strv own = {0};
    CLEANUP_FREE char *keeper = control_address(job->run, job->plan->host);

    while (first->program != program)
        first++;
    env_set(env, COMMAND_VARIABLE, job->run->host.command);
    env_set(env, KEEPER_VARIABLE, keeper);
    env_set_number(env, "MUSTER_SIZE", job->spec->size);
    env_set_number(env, "MUSTER_LOCAL_SIZE", job->rank_count);
    if (offers_pmi(job->run->spec->offer))
        add_pmi(env, job);
    if (offers_pmix(job->run->spec->offer)) {
        add_open_mpi(env, job);
        add_start_info(env, job->spec, program, directory);
    }

    env_overlay(env, &job->plan->variables);
    local_job_set_defaults(job, env, &job->plan->defaults);
    if (first->gpus.count)
        gpu_variables_clear(env, job->plan->gpu_vendor);
    environment_of_rank(&own, job, first);
    for (int i = 0; i < own.count; i++) {
        own.items[i][strcspn(own.items[i], "=")] = '\0';
        env_unset(env, own.items[i]);
    }
}

void environment_of_rank(struct strv *env, const struct local_job *job,
                         const struct plan_rank *rank)
{
    enum pmi_offer offer = job->run->spec->offer;

    env_overlay(env, &rank->variables);
    env_set_number(env, "MUSTER_RANK", rank->rank);
    env_set_number(env, "MUSTER_LOCAL_RANK", rank->local_rank);
    if (offers_pmi(offer)) {
        env_set_number(env, "PMI_RANK", rank->rank);
        env_set_number(env, "MPI_LOCALRANKID", rank->local_rank);
    }
    if (offers_pmix(offer)) {
        env_set_number(env, "PMIX_RANK", rank->rank);
        env_set_number(env, "OMPI_COMM_WORLD_RANK", rank->rank);
        env_set_number(env, "OMPI_COMM_WORLD_LOCAL_RANK", rank->local_rank);
        env_set_number(env, "OMPI_COMM_WORLD_NODE_RANK", rank->node_rank);
    }
}
