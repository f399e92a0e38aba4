#include "daemon/start/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/pmi/server.h"
#include "daemon/pmix/host.h"
#include "daemon/start/environment.h"
#include "daemon/start/exec.h"
#include "daemon/start/program.h"
#include "daemon/stdio/inlet.h"
#include "daemon/stdio/outlet.h"
#include "util/alloc.h"
#include "util/status.h"

enum {
    RANKS_A_TURN = 16,
    DESCRIPTORS_A_RANK = 6, /* stdout, stderr, PMI, and PMIx's three by way of the relay */
    DESCRIPTORS_BESIDES = 64
};

struct launch {
    struct local_job *job;
    struct program *programs; /* by app; zeroed for those with no rank here */
    int next;                 /* index of the first rank not yet started */
    bool failed;
    struct event *turn;
};

/* A rank's connections to the keeper. -1 where there is none. */
struct plumbing {
    int in[2], out[2], err[2], pmi[2];
};

rlim_t launch_descriptors_needed(const struct keeper *keeper)
{
    rlim_t needed = DESCRIPTORS_BESIDES;
    const struct local_job *job;

    TAILQ_FOREACH (job, &keeper->jobs, link)
        needed +=
            (rlim_t)job->unfinished * (DESCRIPTORS_A_RANK + (job->spec->stdin_rank == STDIN_ALL));
    return needed;
}

void launch_explain_descriptors(const struct keeper *keeper, struct error *err)
{
    error_set(err,
              "too many open files: this host's ranks need up to %ju descriptors, and its hard "
              "limit is %ju; raise it (ulimit -n), or start fewer ranks here",
              (uintmax_t)launch_descriptors_needed(keeper),
              (uintmax_t)keeper->node->descriptors.rlim_max);
}

static int explain_shortage(const struct local_job *job, int error, struct error *err)
{
    if (error == EMFILE)
        launch_explain_descriptors(job->keeper, err);
    else if (error == EAGAIN)
        error_set(err,
                  "cannot start %d processes: the limit on processes is reached; raise it (ulimit "
                  "-u, or the cgroup's pids.max), or start fewer ranks here",
                  job->rank_count);
    else
        error_set(err, "cannot start %d processes: %s; start fewer ranks here", job->rank_count,
                  strerror(error));
    return STATUS_CANNOT_EXECUTE;
}

static int explain(const struct rank *rank, const struct program *program,
                   struct exec_failure failure, struct error *err)
{
    if (failure.step == STEP_DIRECTORY)
        return program_explain_directory(program, failure.error, err);
    if (failure.step == STEP_EXEC)
        return program_explain_exec(program, failure.error, err);
    if (failure.step == STEP_FORK)
        return explain_shortage(rank->job, failure.error, err);
    error_set(err, "cannot bind to CPUs %s: %s; try --bind-to none", rank->plan->cpus,
              strerror(failure.error));
    return STATUS_CANNOT_EXECUTE;
}

/* Returns a set for CPU_FREE(). A list that does not parse gives one that the kernel refuses. */
static cpu_set_t *make_cpu_set(const char *list, size_t *size)
{
    struct ints cpus = {0};
    struct error ignored;
    int bound = 1;

    if (ranges_parse(list, LIMIT_CPUS, &cpus, &ignored) < 0)
        cpus.count = 0;
    for (int i = 0; i < cpus.count; i++)
        if (cpus.items[i] >= bound)
            bound = cpus.items[i] + 1;
    cpu_set_t *set = must_have(CPU_ALLOC(bound));
    *size = CPU_ALLOC_SIZE(bound);
    CPU_ZERO_S(*size, set);
    for (int i = 0; i < cpus.count; i++)
        CPU_SET_S(cpus.items[i], *size, set);
    free(cpus.items);
    return set;
}

/* The caller frees the vector; the strings stay the lists'. */
static char **join_vectors(const struct strv *first, const struct strv *second)
{
    char **vector = xcalloc((size_t)first->count + (size_t)second->count + 1, sizeof(char *));

    memcpy(vector, first->items, (size_t)first->count * sizeof(char *));
    memcpy(vector + first->count, second->items, (size_t)second->count * sizeof(char *));
    return vector;
}

static pid_t exec_in_shell(struct command command, struct exec_failure *failure)
{
    struct strv argv = {0};

    strv_add(&argv, _PATH_BSHELL);
    strv_add(&argv, command.file);
    strv_add_vector(&argv, command.argv + 1);
    command.file = _PATH_BSHELL;
    command.argv = argv.items;
    pid_t pid = exec_start(&command, failure);
    strv_clear(&argv);
    return pid;
}

static pid_t exec_rank(const struct rank *rank, const struct program *program,
                       const struct plumbing *ends, struct exec_failure *failure)
{
    const struct keeper *keeper = rank->job->keeper;
    struct strv own = {0};
    size_t cpus_size = 0;
    cpu_set_t *cpus = rank->plan->cpus ? make_cpu_set(rank->plan->cpus, &cpus_size) : NULL;

    environment_of_rank(&own, keeper->run->offer, rank->plan);
    if (keeper->pmix)
        pmix_host_direct(keeper->pmix, rank, &own);
    char **env = join_vectors(&program->env, &own);
    struct command command = {
        .file = program->file,
        .directory = program->directory,
        .argv = program->program->argv.items,
        .env = env,
        /* The keeper's own stdin is /dev/null. */
        .stdio = {rank->reader ? ends->in[0] : STDIN_FILENO, ends->out[1], ends->err[1]},
        .pmi = ends->pmi[1],
        .cpus = cpus,
        .cpus_size = cpus_size,
        .must_bind = rank->job->plan->must_bind,
        .descriptors = keeper->node->descriptors,
    };
    pid_t pid = exec_start(&command, failure);
    if (pid < 0 && failure->error == ENOEXEC && program_is_bare_script(program))
        pid = exec_in_shell(command, failure);
    free(env);
    strv_clear(&own);
    CPU_FREE(cpus);
    return pid;
}

static bool open_plumbing(const struct rank *rank, struct plumbing *ends)
{
    *ends = (struct plumbing){{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    return (rank->reader == NULL || pipe2(ends->in, O_CLOEXEC) == 0) &&
           pipe2(ends->out, O_CLOEXEC) == 0 && pipe2(ends->err, O_CLOEXEC) == 0 &&
           (rank->job->pmi == NULL ||
            socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends->pmi) == 0);
}

static void close_four(const int fds[4])
{
    for (int i = 0; i < 4; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

/* Returns 0, or an exit status with the reason. */
static int start_rank(struct rank *rank, const struct program *program, struct error *err)
{
    struct local_job *job = rank->job;
    struct exec_failure failure;
    struct plumbing ends;
    pid_t pid = -1;

    if (open_plumbing(rank, &ends))
        pid = exec_rank(rank, program, &ends, &failure);
    else
        failure = (struct exec_failure){STEP_FORK, errno};
    close_four((int[]){ends.in[0], ends.out[1], ends.err[1], ends.pmi[1]});
    if (pid < 0) {
        close_four((int[]){ends.in[1], ends.out[0], ends.err[0], ends.pmi[0]});
        return explain(rank, program, failure, err);
    }
    rank_started(rank, pid);
    outlet_add(job->keeper->outlet, job->spec->job, rank->plan->rank, ends.out[0], ends.err[0]);
    if (rank->reader)
        inlet_attach(rank->reader, ends.in[1]);
    if (job->pmi)
        pmi_server_attach(job->pmi, rank, ends.pmi[0]);
    return 0;
}

static void launch_free(struct launch *launch)
{
    for (int i = 0; i < launch->job->spec->program_count; i++)
        program_release(&launch->programs[i]);
    launch->job->launch = NULL;
    event_free(launch->turn);
    free(launch->programs);
    free(launch);
}

static void report_started(const struct local_job *job)
{
    struct message message = {.type = MSG_STARTED, .from.job = job->spec->job};
    struct ints *pids = &message.started.pids;

    for (int i = 0; i < job->rank_count; i++)
        *APPEND(pids->items, pids->count) = job->ranks[i].pid;
    uplink_send(&job->keeper->uplink, &message);
    free(pids->items);
}

void launch_cancel(struct launch *launch)
{
    struct local_job *job = launch->job;

    if (!launch->failed) /* every plan is answered */
        report_started(job);
    for (int i = launch->next; i < job->rank_count; i++)
        if (job->ranks[i].state == RANK_PLANNED)
            rank_finish(&job->ranks[i], 0, SIGKILL);
    launch_free(launch);
}

static void abandon(struct rank *rank, int status, const char *why)
{
    struct local_job *job = rank->job;
    struct start_failed_message failed = {status, why};

    uplink_send(&job->keeper->uplink, &(struct message){.type = MSG_START_FAILED,
                                                        .from = rank_sender(rank),
                                                        .start_failed = failed});
    job->launch->failed = true;
    rank_finish(rank, status, 0);
    local_job_kill(job, 0);
}

static void on_turn(int fd, short what, void *owner)
{
    struct launch *launch = owner;
    struct local_job *job = launch->job;
    struct error err;

    (void)fd, (void)what;
    if (job->keeper->paused)
        return;
    for (int i = 0; i < RANKS_A_TURN && launch->next < job->rank_count; i++, launch->next++) {
        struct rank *rank = &job->ranks[launch->next];
        int status = start_rank(rank, &launch->programs[rank->plan->program], &err);

        if (status != 0) {
            abandon(rank, status, err.text);
            return;
        }
    }
    if (launch->next < job->rank_count) {
        launch_resume(launch);
    } else {
        report_started(job);
        launch_free(launch);
    }
}

void launch_resume(struct launch *launch)
{
    timer_start(launch->turn, 0);
}

/* Returns 0, or an exit status with the reason. */
static int prepare(struct program *program, struct local_job *job, const struct job_program *app,
                   struct error *err)
{
    struct keeper *keeper = job->keeper;
    struct job_facts facts = {keeper->run, job->spec, job->plan, NULL};
    int status;

    program_init(program, keeper, app);
    if ((status = program_find_directory(program, keeper, err)) != 0 ||
        (status = program_find_file(program, keeper, err)) != 0)
        return status;
    if (access("/dev/shm", W_OK) == 0)
        facts.shared_memory = keeper->estate->shared_memory.path;
    environment_add_job(&program->env, &facts, &job->defaults);
    if (keeper->pmix && pmix_host_invite(keeper->pmix, job, program, err) < 0)
        return STATUS_CANNOT_EXECUTE;
    return 0;
}

void launch_begin(struct local_job *job)
{
    const struct job_message *spec = job->spec;
    struct launch *launch = xmalloc(sizeof *launch);
    struct error err;

    *launch = (struct launch){
        .job = job,
        .programs = xcalloc((size_t)spec->program_count, sizeof(struct program)),
        .turn = timer_new(job->keeper->base, on_turn, launch),
    };
    job->launch = launch;
    if (offers_pmi(job->keeper->run->offer))
        job->pmi = pmi_server_create(job);
    for (int i = 0; i < job->rank_count; i++)
        if (spec->job == 1 &&
            (spec->stdin_rank == STDIN_ALL || spec->stdin_rank == job->ranks[i].plan->rank))
            job->ranks[i].reader = inlet_add(job->keeper->inlet);

    /* Every program is found before any is started. */
    for (int i = 0; i < job->rank_count; i++) {
        int app = job->ranks[i].plan->program;
        struct program *program = &launch->programs[app];
        int status = program->program ? 0 : prepare(program, job, &spec->programs[app], &err);

        if (status != 0) {
            abandon(&job->ranks[i], status, err.text);
            return;
        }
    }
    on_turn(-1, EV_TIMEOUT, launch);
}
