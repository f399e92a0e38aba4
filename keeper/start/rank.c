#include "keeper/start/rank.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "keeper/os/exec.h"
#include "keeper/run/environment.h"
#include "util/alloc.h"
#include "util/status.h"

struct pipe_ends {
    int in[2], out[2], err[2], pmi[2];
};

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
    error_set(err, "cannot bind to CPUs %s: %s; try --bind-to none", rank->plan->cpus,
              strerror(failure.error));
    return STATUS_CANNOT_EXECUTE;
}

/* Returns a set for CPU_FREE(). A list that does not parse gives one that the kernel refuses. */
static cpu_set_t *make_cpu_set(const char *list)
{
    cpu_set_t *set = must_have(CPU_ALLOC(LIMIT_CPUS));
    struct ints cpus = {0};
    struct error ignored;

    CPU_ZERO_S(CPU_ALLOC_SIZE(LIMIT_CPUS), set);
    if (ranges_parse(list, LIMIT_CPUS, &cpus, &ignored) == 0)
        for (int i = 0; i < cpus.count; i++)
            CPU_SET_S(cpus.items[i], CPU_ALLOC_SIZE(LIMIT_CPUS), set);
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

static pid_t exec_in_shell(struct exec_command command, struct exec_failure *failure)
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

static pid_t exec_rank(const struct local_rank *rank, const struct local_program *program,
                       const struct strv *own, const struct pipe_ends *ends,
                       struct exec_failure *failure)
{
    cpu_set_t *cpus = rank->plan->cpus ? make_cpu_set(rank->plan->cpus) : NULL;
    char **env = join_vectors(&program->env, own);
    struct exec_command command = {
        .file = program->file,
        .directory = program->directory,
        .argv = program->spec->argv.items,
        .env = env,
        /* The keeper's own stdin is /dev/null. */
        .stdio = {ends->in[0] >= 0 ? ends->in[0] : STDIN_FILENO, ends->out[1], ends->err[1]},
        .pmi = ends->pmi[1],
        .cpus = cpus,
        .cpus_size = CPU_ALLOC_SIZE(LIMIT_CPUS),
        .must_bind = rank->job->plan->must_bind,
        .descriptors = program->run->host.descriptors,
    };
    pid_t pid = exec_start(&command, failure);
    if (pid < 0 && failure->error == ENOEXEC && program_is_bare_script(program))
        pid = exec_in_shell(command, failure);
    free(env);
    CPU_FREE(cpus);
    return pid;
}

static bool open_pipes(struct pipe_ends *ends, bool in, bool pmi)
{
    return (!in || pipe2(ends->in, O_CLOEXEC) == 0) && pipe2(ends->out, O_CLOEXEC) == 0 &&
           pipe2(ends->err, O_CLOEXEC) == 0 &&
           (!pmi || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends->pmi) == 0);
}

static void close_four(const int fds[4])
{
    for (int i = 0; i < 4; i++)
        if (fds[i] >= 0)
            close(fds[i]);
}

int rank_start(struct local_rank *rank, const struct local_program *program, const struct strv *env,
               bool reads_stdin, struct rank_pipes *pipes, struct error *err)
{
    struct pipe_ends ends = {{-1, -1}, {-1, -1}, {-1, -1}, {-1, -1}};
    struct exec_failure failure;
    pid_t pid = -1;

    if (open_pipes(&ends, reads_stdin, offers_pmi(program->run->spec->offer)))
        pid = exec_rank(rank, program, env, &ends, &failure);
    else
        failure = (struct exec_failure){STEP_FORK, errno};
    close_four((int[]){ends.in[0], ends.out[1], ends.err[1], ends.pmi[1]});
    if (pid < 0) {
        close_four((int[]){ends.in[1], ends.out[0], ends.err[0], ends.pmi[0]});
        return explain(rank, program, failure, err);
    }
    local_rank_started(rank, pid);
    *pipes = (struct rank_pipes){ends.in[1], ends.out[0], ends.err[0], ends.pmi[0]};
    return 0;
}
