#include "daemon/pmix/host.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/pmix/describe.h"
#include "daemon/pmix/relay.h"
#include "daemon/pmix/state.h"
#include "daemon/start/launch.h"
#include "util/alloc.h"

/* Each version of the client library looks for its own. */
static const char *const address_names[] = {
    "PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3",
    "PMIX_SERVER_URI21", "PMIX_SERVER_URI2",
};

struct pmix_host *pmix_host_create(struct keeper *keeper)
{
    struct pmix_host *host = xmalloc(sizeof *host);

    *host = (struct pmix_host){.keeper = keeper, .name = xasprintf("%s@0", keeper->run->name)};
    TAILQ_INIT(&host->asked);
    TAILQ_INIT(&host->fetches);
    for (int i = 0; i < LOW_DESCRIPTORS; i++)
        host->reserved[i] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return host;
}

bool pmix_host_is_started(const struct pmix_host *host)
{
    return host->loaded;
}

static void release_reserved(struct pmix_host *host)
{
    for (int i = 0; i < LOW_DESCRIPTORS; i++) {
        if (host->reserved[i] >= 0)
            close(host->reserved[i]);
        host->reserved[i] = -1;
    }
}

void pmix_host_free(struct pmix_host *host)
{
    if (host == NULL)
        return;
    release_reserved(host);
    relay_close(host->relay);
    free(host->hostname);
    free(host->name);
    free(host);
}

static char *job_directory(const struct local_job *job)
{
    if (job->plan == NULL)
        return NULL;
    return xasprintf("%s/job.%d", job->keeper->estate->temporary.path, job->spec->job);
}

static int check(pmix_status_t status, const struct local_job *job, struct error *err)
{
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return 0;
    return fail(err, "libpmix refused job %d (status %d); name another with --pmix-library",
                job->spec->job, status);
}

static int register_job(struct pmix_host *host, struct local_job *job, struct error *err)
{
    pmix_proc_t proc = proc_named(job->spec->name, 0);
    char *directory = job_directory(job);
    struct info_list info = {0};
    int result = describe_job(&info, job, host->hostname, directory, err);

    job->known_to_pmix = true;
    if (directory)
        mkdir(directory, 0700);
    library_watch(true);
    if (result == 0)
        result = check(host->library.register_nspace(proc.nspace, job->rank_count, info.items,
                                                     info.count, NULL, NULL),
                       job, err);
    for (int i = 0; i < job->rank_count && result == 0; i++) {
        proc.rank = (pmix_rank_t)job->ranks[i].plan->rank;
        result = check(host->library.register_client(&proc, geteuid(), getegid(), NULL, NULL, NULL),
                       job, err);
    }
    library_watch(false);
    info_clear(&info);
    free(directory);
    return result;
}

int host_register_jobs(struct pmix_host *host, bool foreign_too, struct error *err)
{
    struct local_job *job;

    TAILQ_FOREACH (job, &host->keeper->jobs, link)
        if (!job->known_to_pmix && (job->plan || foreign_too) && register_job(host, job, err) < 0)
            return -1;
    return 0;
}

void pmix_host_forget(struct pmix_host *host, struct local_job *job)
{
    pmix_proc_t proc = proc_named(job->spec->name, 0);

    requests_abandon(host, job);
    if (!job->known_to_pmix)
        return;
    /* Not its clients too: libpmix 4 would close their sockets but go on watching them, and be deaf
     * to the next rank that gets the same descriptor. */
    library_watch(true);
    host->library.deregister_nspace(proc.nspace, NULL, NULL);
    library_watch(false);
    job->known_to_pmix = false;
    host->dropping = job->spec->name;
    requests_take_upcalls(host);
    host->dropping = NULL;

    char *directory = job_directory(job);
    if (directory)
        remove_tree(directory);
    free(directory);
}

void pmix_host_settle(struct pmix_host *host)
{
    struct local_job *job;

    TAILQ_FOREACH (job, &host->keeper->jobs, link)
        pmix_host_forget(host, job);
    relay_close(host->relay);
    host->relay = NULL;
}

static void on_upcalls(int fd, short what, void *owner)
{
    (void)fd, (void)what;
    requests_take_upcalls(owner);
}

/* `paths` are the shared objects of a rank. */
static int start_server(struct pmix_host *host, const struct strv *paths, struct error *err)
{
    struct keeper *keeper = host->keeper;
    struct estate *estate = keeper->estate;
    struct server_settings settings = {host->name, host->hostname, estate->temporary.path,
                                       &keeper->env, &upcalls_module};

    if (estate_make(&estate->temporary, err) < 0 ||
        (access("/dev/shm", W_OK) == 0 && estate_make(&estate->shared_memory, err) < 0) ||
        library_load(&host->library, keeper->run->pmix_library, paths, err) < 0)
        return -1;
    host->loaded = true;
    int bell = upcalls_open();
    if (bell < 0)
        return fail(err, "cannot start PMIx: %s", strerror(errno));
    watch_readable(keeper->base, bell, on_upcalls, host); /* for the rest of the keeper's life */
    release_reserved(host);
    if (library_start(&host->library, &settings, err) < 0 ||
        host_register_jobs(host, false, err) < 0)
        return -1;
    host->started = true;
    requests_resume(host);
    return 0;
}

static void ask_for_variables(const struct pmix_host *host, const struct rank *rank,
                              struct strv *env)
{
    pmix_proc_t proc = proc_named(rank->job->spec->name, (pmix_rank_t)rank->plan->rank);
    char **vector = xcalloc(1, sizeof(char *));

    host->library.setup_fork(&proc, &vector);
    for (char **entry = vector; *entry; entry++) {
        env_put(env, *entry);
        free(*entry);
    }
    free(vector);
}

static struct rank *any_living_rank(const struct keeper *keeper)
{
    const struct local_job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        for (int i = 0; i < job->rank_count; i++)
            if (job->ranks[i].state != RANK_EXITED)
                return &job->ranks[i];
    return NULL;
}

static int start_behind_relay(struct pmix_host *host, const struct rank *rank, struct error *err)
{
    struct strv paths = {0}, env = {0};

    if (host->keeper->run->pmix_library == NULL)
        library_list_in_use(&paths);
    int result = start_server(host, &paths, err);
    if (result == 0) {
        ask_for_variables(host, rank, &env);
        const char *address = env_get(&env, "PMIX_SERVER_URI21");
        const char *colon = address ? strrchr(address, ':') : NULL;

        if (colon == NULL || !parse_int(colon + 1, 1, UINT16_MAX, &host->port))
            result = fail(err, "needs PMIx, but this libpmix cannot start late; use --pmi pmix");
    }
    strv_clear(&paths);
    strv_clear(&env);
    return result;
}

static int on_relay_connected(void *owner)
{
    struct pmix_host *host = owner;
    struct keeper *keeper = host->keeper;
    struct rank *rank = any_living_rank(keeper);
    struct error err;

    if (rank == NULL)
        return host->port;
    /* When it runs out of descriptors, libpmix only stops listening. */
    if (launch_descriptors_needed(keeper) > keeper->node->descriptors.rlim_max)
        launch_explain_descriptors(keeper, &err);
    else if (host->started || start_behind_relay(host, rank, &err) == 0)
        return host->port;
    rank_condemn(rank, err.text);
    return 0;
}

static void on_relay_failed(void *owner, int error)
{
    struct pmix_host *host = owner;
    struct rank *rank = any_living_rank(host->keeper);
    struct error err;

    if (error == EMFILE)
        launch_explain_descriptors(host->keeper, &err);
    else
        error_set(&err, "cannot be put through to libpmix: %s; try --pmi pmix", strerror(error));
    if (rank)
        rank_condemn(rank, err.text);
}

static int start_up_front(struct pmix_host *host, const struct program *program, struct error *err)
{
    struct strv found = {0}, missing = {0};

    if (host->keeper->run->pmix_library == NULL)
        program_list_libraries(program, host->keeper->node, &found, &missing);
    int result = start_server(host, &found, err);
    strv_clear(&found);
    strv_clear(&missing);
    return result;
}

int pmix_host_invite(struct pmix_host *host, struct local_job *job, const struct program *program,
                     struct error *err)
{
    static const struct relay_handler handler = {on_relay_connected, on_relay_failed};

    if (host->hostname == NULL)
        host->hostname = xstrdup(job->plan->host);
    if (host->started)
        return host_register_jobs(host, false, err);
    if (host->keeper->run->offer == OFFER_PMIX)
        return start_up_front(host, program, err);
    if (host->relay == NULL)
        host->relay = relay_open(host->keeper->base, &handler, host, err);
    return host->relay ? 0 : -1;
}

void pmix_host_direct(struct pmix_host *host, const struct rank *rank, struct strv *env)
{
    if (host->relay == NULL) {
        ask_for_variables(host, rank, env);
        return;
    }
    char *address = xasprintf("%s.0;tcp4://127.0.0.1:%d", host->name, relay_port(host->relay));
    for (int i = 0; i < COUNT_OF(address_names); i++)
        env_set(env, address_names[i], address);
    env_set(env, "PMIX_NAMESPACE", rank->job->spec->name);
    env_set(env, "PMIX_GDS_MODULE", "hash");
    env_set(env, "PMIX_SECURITY_MODE", "native");
    free(address);
}
