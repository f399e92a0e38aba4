#include "keeper/pmix/service.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "keeper/pmix/deaths.h"
#include "keeper/pmix/describe.h"
#include "keeper/pmix/encoding.h"
#include "keeper/pmix/proxy.h"
#include "keeper/pmix/upcalls.h"
#include "keeper/pmix/watchdog.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/os/libraries.h"
#include "util/path.h"

/* Each version of the client library looks for its own. */
static const char *const address_names[] = {
    "PMIX_SERVER_URI41", "PMIX_SERVER_URI4", "PMIX_SERVER_URI3",
    "PMIX_SERVER_URI21", "PMIX_SERVER_URI2",
};

/* libpmix 4 calls select(), which ends at descriptor 1023, on what it opens as it starts. */
enum {
    LOW_DESCRIPTORS = 16
};

struct pmix_service {
    struct local_run *run;
    char *name;                    /* of the server's own namespace */
    char *hostname;                /* from the first plan */
    int reserved[LOW_DESCRIPTORS]; /* held until the library starts */
    struct proxy *proxy;
    struct neighbours neighbours;
    struct pmix_requests requests;
    bool loaded;
    bool has_refused;          /* libpmix refused a rank, and can no longer deregister a job */
    struct watchdog *watchdog; /* NULL until the server has started */
    struct pmix_library library;
    int port;                /* libpmix's own */
    struct table registered; /* jobs, by name */
};

static jobs_registrar register_all_jobs;

struct pmix_service *pmix_service_create(struct local_run *run)
{
    struct pmix_service *self = xmalloc(sizeof *self);

    *self = (struct pmix_service){.run = run, .name = xasprintf("%s@0", run->spec->name)};
    self->neighbours.run = run;
    pmix_requests_init(&self->requests, run, register_all_jobs, self);
    for (int i = 0; i < LOW_DESCRIPTORS; i++)
        self->reserved[i] = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    return self;
}

bool pmix_service_is_started(const struct pmix_service *self)
{
    return self->loaded;
}

static void release_reserved(struct pmix_service *self)
{
    for (int i = 0; i < LOW_DESCRIPTORS; i++) {
        if (self->reserved[i] >= 0)
            close(self->reserved[i]);
        self->reserved[i] = -1;
    }
}

void pmix_service_free(struct pmix_service *self)
{
    if (self == NULL)
        return;
    release_reserved(self);
    proxy_close(self->proxy);
    neighbours_clear(&self->neighbours);
    free(self->hostname);
    free(self->name);
    table_clear(&self->registered, NULL);
    free(self);
}

static char *job_directory(const struct local_job *job)
{
    if (job->plan == NULL)
        return NULL;
    return xasprintf("%s/job.%d", job->run->files->temporary.path, job->spec->job);
}

static int check(pmix_status_t status, const struct local_job *job, struct error *err)
{
    if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
        return 0;
    return fail(err, "libpmix refused job %d (status %d); name another with --pmix-library",
                job->spec->job, status);
}

/* libpmix makes a record of its own when such a rank connects, and must find that before ours. */
static bool is_singleton(const struct local_job *job)
{
    return job->plan && !starts_with(job->spec->name, job->run->spec->name);
}

static int register_job(struct pmix_service *self, struct local_job *job, struct error *err)
{
    pmix_proc_t proc = proc_named(job->spec->name, 0);
    CLEANUP_FREE char *directory = job_directory(job);
    struct info_list info = {0};
    int result = describe_job(&info, job, self->hostname, directory, err);

    table_put(&self->registered, job->spec->name, job);
    neighbours_add(&self->neighbours, job);
    if (directory)
        mkdir(directory, 0700);
    library_set_alarm(true);
    if (result == 0)
        result = check(self->library.register_nspace(proc.nspace, job->rank_count, info.items,
                                                     info.count, NULL, NULL),
                       job, err);
    for (int i = 0; i < job->rank_count && result == 0 && !is_singleton(job); i++) {
        proc.rank = (pmix_rank_t)job->ranks[i].plan->rank;
        result = check(self->library.register_client(&proc, geteuid(), getegid(), NULL, NULL, NULL),
                       job, err);
    }
    library_set_alarm(false);
    info_clear(&info);
    return result;
}

bool pmix_service_knows(const struct pmix_service *self, const struct local_job *job)
{
    return table_get(&self->registered, job->spec->name) != NULL;
}

static int register_jobs(struct pmix_service *self, bool remote_too, struct error *err)
{
    EACH (job, &self->run->jobs)
        if (!pmix_service_knows(self, job) && ((job->plan && !is_singleton(job)) || remote_too) &&
            register_job(self, job, err) < 0)
            return -1;
    return 0;
}

static int register_all_jobs(void *owner, struct error *err)
{
    return register_jobs(owner, true, err);
}

struct pmix_requests *pmix_service_requests(struct pmix_service *self)
{
    return &self->requests;
}

void pmix_service_forget(struct pmix_service *self, struct local_job *job)
{
    pmix_proc_t proc = proc_named(job->spec->name, 0);

    requests_abandon(&self->requests, job);
    if (!pmix_service_knows(self, job))
        return;
    /* The job's clients are not deregistered: libpmix 4 would close their sockets but go on
     * watching them, and then ignore the next rank that gets the same descriptor. */
    library_set_alarm(true);
    if (!self->has_refused)
        self->library.deregister_nspace(proc.nspace, NULL, NULL);
    library_set_alarm(false);
    table_remove(&self->registered, job->spec->name);
    neighbours_remove(&self->neighbours, job);
    requests_take_upcalls(&self->requests, job->spec->name);

    CLEANUP_FREE char *directory = job_directory(job);
    if (directory)
        remove_tree(directory);
}

void pmix_service_announce(struct pmix_service *self, const struct death_message *death)
{
    if (self->watchdog)
        deaths_announce(&self->library, death);
}

void pmix_service_end(struct pmix_service *self)
{
    /* First, or the library might answer now, and then get stuck on one of its connections. */
    proxy_close(self->proxy);
    self->proxy = NULL;
    /* A stuck library must not keep the keeper from cleaning up, nor alive after its run. */
    if (self->watchdog == NULL || watchdog_gets_answer(self->watchdog))
        EACH (job, &self->run->jobs)
            pmix_service_forget(self, job);
}

static void on_upcalls(int fd, short what, void *owner)
{
    (void)fd, (void)what;
    requests_take_upcalls(owner, NULL);
}

/* `paths` are the shared objects of a rank. */
static int start_server(struct pmix_service *self, const struct strv *paths, struct error *err)
{
    struct local_run *run = self->run;
    struct run_files *files = run->files;
    struct server_settings settings = {self->name, self->hostname, files->temporary.path, &run->env,
                                       &upcalls_module};

    if (run->spec->survives && libraries_find(paths, "libopen-rte"))
        return fail(err, "--with-ft needs Open MPI 5, and this program has an older one; try "
                         "--max-restarts");
    if (run_files_make(&files->temporary, err) < 0 ||
        (access("/dev/shm", W_OK) == 0 && run_files_make(&files->shared_memory, err) < 0) ||
        library_load(&self->library, run->spec->pmix_library, paths, &run->libraries, err) < 0)
        return -1;
    self->loaded = true;
    int wakeup = upcalls_open();
    if (wakeup < 0)
        return fail(err, "cannot start PMIx: %s", strerror(errno));
    watch_readable(run->base, wakeup, on_upcalls, &self->requests); /* never freed */
    release_reserved(self);
    if (library_start(&self->library, &settings, err) < 0 || register_jobs(self, false, err) < 0)
        return -1;
    self->watchdog = watchdog_start(run->base, &self->library);

    requests_start(&self->requests, &self->library);
    return 0;
}

static void ask_for_variables(const struct pmix_service *self, pmix_proc_t proc, struct strv *env)
{
    CLEANUP_FREE char **vector = xcalloc(1, sizeof(char *));

    library_set_alarm(true);
    self->library.setup_fork(&proc, &vector);
    library_set_alarm(false);
    for (char **entry = vector; *entry; entry++) {
        env_put(env, *entry);
        free(*entry);
    }
}

static struct local_rank *any_living_rank(const struct local_run *run)
{
    EACH (job, &run->jobs)
        for (int i = 0; i < job->rank_count; i++)
            if (job->ranks[i].state != RANK_EXITED)
                return &job->ranks[i];
    return NULL;
}

/* Returns false if the library's address has a form that we do not know. */
static bool find_port(struct pmix_service *self)
{
    CLEANUP(strv_clear) struct strv env = {0};

    ask_for_variables(self, proc_named(self->name, 0), &env);
    const char *address = env_get(&env, "PMIX_SERVER_URI21");
    const char *colon = address ? strrchr(address, ':') : NULL;

    return colon && parse_int(colon + 1, 1, UINT16_MAX, &self->port);
}

static int start_behind_proxy(struct pmix_service *self, struct error *err)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    if (self->run->spec->pmix_library == NULL)
        library_list_in_use(&paths);
    int result = start_server(self, &paths, err);
    if (result == 0 && !find_port(self))
        result = fail(err, "needs PMIx, but this libpmix cannot start late; use --pmi pmix");
    return result;
}

static int on_proxy_connected(void *owner, bool speaks_pmix3)
{
    struct pmix_service *self = owner;
    struct local_run *run = self->run;
    struct local_rank *rank = any_living_rank(run);
    struct error err;

    if (rank == NULL)
        return self->port;
    /* A newer server would pass on other hosts' data in an encoding that the client cannot read. */
    if (speaks_pmix3 && !self->loaded)
        setenv("PMIX_MCA_bfrops", "v3", true);
    /* When it runs out of descriptors, libpmix only stops listening. */
    if (local_run_lacks_descriptors(run))
        local_run_explain_descriptors(run, &err);
    else if (self->watchdog || start_behind_proxy(self, &err) == 0)
        return self->port;
    local_rank_abort(rank, err.text);
    return 0;
}

static struct local_rank *rank_of(const struct local_run *run, struct bytes bytes)
{
    struct pmix_greeting greeting;

    if (!encoding_read_greeting(bytes, &greeting))
        return NULL;
    return local_job_rank(local_job_named(run, greeting.client.job), greeting.client.rank);
}

/* Aborts the run for a refused client. A refused PMIx tool does libpmix no harm, and is ignored. */
static bool on_proxy_refused(void *owner, struct bytes bytes)
{
    struct pmix_service *self = owner;
    struct local_rank *named = rank_of(self->run, bytes);
    struct local_rank *rank =
        named && named->state != RANK_EXITED ? named : any_living_rank(self->run);
    struct pmix_greeting greeting;
    struct error err;

    self->has_refused |= named != NULL;
    if (!encoding_read_greeting(bytes, &greeting) || rank == NULL)
        return self->has_refused;
    if (named == NULL)
        error_set(&err,
                  "libpmix refused a process that claims to be rank %d of %s, which is not on this "
                  "host; leave PMIX_RANK and PMIX_NAMESPACE as muster sets them",
                  greeting.client.rank, greeting.client.job);
    else if (strcmp(greeting.security, "native") != 0)
        error_set(&err,
                  "libpmix refused it, as it asks for the security mode %s; leave "
                  "PMIX_SECURITY_MODE as muster sets it, and unset PMIX_MCA_psec",
                  greeting.security);
    else
        error_set(&err, "libpmix refused it, as the two share no encoding or data store; name the "
                        "program's own libpmix with --pmix-library, and unset PMIX_MCA_ variables");
    local_rank_abort(rank, err.text);
    return true;
}

/* Reports the rank as finalized at its last fence. libpmix reports it only at the end of
 * MPI_Finalize, but from this fence on the other ranks cannot recover from the rank's death. */
static void on_proxy_finalizing(void *owner, struct bytes greeting)
{
    struct pmix_service *self = owner;
    struct local_rank *rank = self->run->spec->survives ? rank_of(self->run, greeting) : NULL;

    if (rank)
        local_rank_report(rank, RANK_FINALIZED);
}

static void on_proxy_hang_up(void *owner, struct bytes greeting, int server)
{
    struct pmix_service *self = owner;
    const struct local_rank *rank = rank_of(self->run, greeting);

    if (rank == NULL || rank->has_finalized)
        return;
    pmix_proc_t proc = proc_named(rank->job->spec->name, (pmix_rank_t)rank->plan->rank);

    if (self->run->spec->survives)
        deaths_forget_rank(&self->library, &proc, server);
    else if (self->registered.count > 1 && !self->has_refused) /* so there may be a connect */
        deaths_pass_hang_up(&self->library, server);
}

static void on_proxy_failed(void *owner, int error)
{
    struct pmix_service *self = owner;
    struct local_rank *rank = any_living_rank(self->run);
    struct error err;

    if (error == EMFILE)
        local_run_explain_descriptors(self->run, &err);
    else
        error_set(&err, "cannot be put through to libpmix: %s", strerror(error));
    if (rank)
        local_rank_abort(rank, err.text);
}

static bool starts_up_front(const struct pmix_service *self)
{
    return self->run->spec->offer == OFFER_PMIX && !self->run->spec->survives;
}

static int start_up_front(struct pmix_service *self, const struct local_program *program,
                          struct error *err)
{
    CLEANUP(strv_clear) struct strv found = {0}, missing = {0};

    if (self->run->spec->pmix_library == NULL)
        program_list_libraries(program, &found, &missing);

    return start_server(self, &found, err);
}

int pmix_service_prepare(struct pmix_service *self, struct local_job *job,
                         const struct local_program *program, struct error *err)
{
    static const struct proxy_handler handler = {on_proxy_connected, on_proxy_failed,
                                                 on_proxy_refused, on_proxy_finalizing,
                                                 on_proxy_hang_up};

    if (self->hostname == NULL)
        self->hostname = xstrdup(job->plan->host);
    if (self->watchdog)
        return register_jobs(self, false, err);
    if (starts_up_front(self) && start_up_front(self, program, err) < 0)
        return -1;
    if (starts_up_front(self) && !find_port(self))
        return 0;
    if (self->proxy == NULL)
        self->proxy = proxy_open(self->run->base, &handler, self,
                                 starts_up_front(self) ? NULL : &self->neighbours, err);
    return self->proxy ? 0 : -1;
}

void pmix_service_add_variables(struct pmix_service *self, const struct local_rank *rank,
                                struct strv *env)
{
    if (starts_up_front(self))
        ask_for_variables(self, proc_named(rank->job->spec->name, (pmix_rank_t)rank->plan->rank),
                          env);
    if (self->proxy == NULL)
        return;
    CLEANUP_FREE char *address =
        xasprintf("%s.0;tcp4://127.0.0.1:%d", self->name, proxy_port(self->proxy));
    for (int i = 0; i < COUNT_OF(address_names); i++)
        env_set(env, address_names[i], address);
    if (starts_up_front(self))
        return;
    env_set(env, "PMIX_NAMESPACE", rank->job->spec->name);
    /* What later clients assume from the address. PMIx 3 would assume less, and fail to spawn. */
    env_set(env, "PMIX_VERSION", "4.1.0");
    env_set(env, "PMIX_GDS_MODULE", "hash");
    env_set(env, "PMIX_SECURITY_MODE", "native");
}
