#include "keeper/start/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <string.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include "keeper/os/exec.h"
#include "keeper/os/terminal.h"
#include "keeper/run/environment.h"
#include "keeper/start/buffering.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/status.h"

static int explain_shortage(const struct local_job *job, int error, struct error *err)
{
    if (error == EMFILE)
        local_run_explain_descriptors(job->run, err);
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

static int explain(const struct local_rank *rank, const struct local_program *program,
                   struct exec_failure failure, struct error *err)
{
    if (failure.step == STEP_DIRECTORY)
        return program_explain_directory(program, failure.error, err);
    if (failure.step == STEP_EXEC)
        return program_explain_exec(program, failure.error, err);
    if (failure.step == STEP_FORK)
        return explain_shortage(rank->job, failure.error, err);
    if (failure.step == STEP_HOLD)
        error_set(err, "cannot hold it for a debugger, as this host forbids tracing: %s",
                  strerror(failure.error));
    else
        error_set(err, "cannot bind to CPUs %s: %s; try --bind-to none", rank->plan->cpus,
                  strerror(failure.error));
    return STATUS_CANNOT_EXECUTE;
}

/* Returns a set for CPU_FREE(). A list that does not parse gives one that the kernel refuses. */
static cpu_set_t *make_cpu_set(const char *list)
{
    cpu_set_t *set = must_have(CPU_ALLOC(LIMIT_CPUS));
    CLEANUP(ints_clear) struct ints cpus = {0};
    struct error ignored;

    CPU_ZERO_S(CPU_ALLOC_SIZE(LIMIT_CPUS), set);
    if (ranges_parse(list, LIMIT_CPUS, &cpus, &ignored) == 0)
        for (int i = 0; i < cpus.count; i++)
            CPU_SET_S(cpus.items[i], CPU_ALLOC_SIZE(LIMIT_CPUS), set);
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

static pid_t exec_in_shell(struct exec_command command, struct exec_failure *failure)
{
    CLEANUP(strv_clear) struct strv argv = {0};

    strv_add(&argv, _PATH_BSHELL);
    strv_add(&argv, command.file);
    strv_add_vector(&argv, command.argv + 1);
    command.file = _PATH_BSHELL;
    command.argv = argv.items;

    return exec_start(&command, failure);
}

static pid_t exec_rank(const struct local_rank *rank, const struct local_program *program,
                       const struct strv *own, const int fds[RANK_FD_COUNT],
                       struct exec_failure *failure)
{
    cpu_set_t *cpus = rank->plan->cpus ? make_cpu_set(rank->plan->cpus) : NULL;
    CLEANUP_FREE char **env = join_vectors(&program->env, own);
    struct exec_command command = {
        .file = program->file,
        .directory = program->directory,
        .argv = program->argv.items,
        .env = env,
        /* The keeper's own stdin is /dev/null. */
        .stdio = {fds[RANK_IN] >= 0 ? fds[RANK_IN] : STDIN_FILENO, fds[RANK_OUT], fds[RANK_ERR]},
        .pmi = fds[RANK_PMI],
        .cpus = cpus,
        .cpus_size = CPU_ALLOC_SIZE(LIMIT_CPUS),
        .must_bind = rank->job->plan->must_bind,
        .limits = &program->run->limits,
        .is_held = rank->plan->held,
        /* Or Open MPI would die of writing to a dead peer. */
        .ignores_sigpipe = program->run->spec->survives,
    };
    pid_t pid = exec_start(&command, failure);
    if (pid < 0 && failure->error == ENOEXEC && program_is_bare_script(program))
        pid = exec_in_shell(command, failure);
    CPU_FREE(cpus);
    return pid;
}

static bool open_pair(enum rank_fd which, int ours[], int theirs[])
{
    int ends[2];

    if (which == RANK_PMI ? socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)
                          : pipe2(ends, O_CLOEXEC))
        return false;
    ours[which] = ends[which == RANK_IN];
    theirs[which] = ends[which != RANK_IN];
    return true;
}

/* Raw, so that bytes stay exact. */
static bool open_terminal(const struct run_message *run, int *ours, int *theirs)
{
    struct termios settings;

    if (terminal_open(ours, theirs) < 0)
        return false;
    tcgetattr(*theirs, &settings);
    cfmakeraw(&settings);
    tcsetattr(*theirs, TCSANOW, &settings);
    terminal_resize(*theirs, run->rows, run->columns);
    return true;
}

static void close_all(const int fds[RANK_FD_COUNT])
{
    for (int i = 0; i < RANK_FD_COUNT; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

int rank_start(struct local_rank *rank, struct local_program *program, const struct strv *env,
               bool reads_stdin, int fds[RANK_FD_COUNT], struct error *err)
{
    bool wanted[] = {reads_stdin, true, true,
                     offers_pmi(program->run->spec->offer) && !program->run->spec->pmi_port};
    int theirs[RANK_FD_COUNT];
    struct exec_failure failure = {STEP_FORK, 0};

    for (enum rank_fd which = 0; which < RANK_FD_COUNT; which++) {
        fds[which] = theirs[which] = -1;
        if (which == RANK_OUT && program->wants_terminal) {
            if (open_terminal(program->run->spec, &fds[which], &theirs[which]))
                continue;
            buffering_turn_off(program, rank->job);
        }
        if (wanted[which] && !open_pair(which, fds, theirs))
            failure.error = errno;
    }
    rank->meter.started_at = rank->meter.looked_at = clock_seconds();
    pid_t pid = failure.error ? -1 : exec_rank(rank, program, env, theirs, &failure);
    close_all(theirs);
    if (pid < 0) {
        close_all(fds);
        return explain(rank, program, failure, err);
    }
    local_rank_started(rank, pid);
    return 0;
}
