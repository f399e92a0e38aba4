#include "keeper/os/exec.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/os/old_glibc.h"
#include "util/os/resource_limits.h"
#include "util/status.h"

static void arrange_descriptors(const struct exec_command *command)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(command->stdio[fd], fd);
    if (command->pmi >= 0) {
        dup2(command->pmi, RANK_PMI_FD);
        fcntl(RANK_PMI_FD, F_SETFD, 0);
    }
    for (int fd = STDERR_FILENO + 1; fd < RANK_PMI_FD; fd++)
        close(fd);
    closefrom(RANK_PMI_FD + (command->pmi >= 0)); /* not all of libpmix's are close-on-exec */
}

/* Runs in the keeper's memory, so it makes system calls only. Returns the step that failed. */
static enum exec_step set_up_and_exec(const struct exec_command *command, pid_t keeper)
{
    sigset_t none;

    if (command->owns_terminal && setsid() > 0)
        ioctl(command->stdio[STDIN_FILENO], TIOCSCTTY, 0);
    else
        setpgid(0, 0);
    prctl(PR_SET_PTRACER,
          keeper); /* under Yama, admits the gdb and py-spy that the keeper starts */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != keeper)
        _exit(STATUS_FAILED);
    if (chdir(command->directory) < 0)
        return STEP_DIRECTORY;
    if (command->cpus && sched_setaffinity(0, command->cpus_size, command->cpus) < 0 &&
        command->must_bind)
        return STEP_BIND;
    arrange_descriptors(command);
    resource_limits_apply(command->limits);
    signal(SIGPIPE, command->ignores_sigpipe ? SIG_IGN : SIG_DFL); /* not as libpmix left it */
    if (command->is_held && ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0)
        return STEP_HOLD;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(command->file, command->argv, command->env);
    return STEP_EXEC;
}

/* A traced process stops after its exec. If it has died instead, it is left to be reaped. */
static void leave_stopped(pid_t pid)
{
    waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WSTOPPED | WEXITED | WNOWAIT);
    kill(pid, SIGSTOP);
    ptrace(PTRACE_DETACH, pid, NULL, NULL);
}

/* posix_spawn() can neither bind a process nor tie its life to ours, and fork() costs more the
 * larger the keeper grows. */
/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
pid_t exec_start(const struct exec_command *command, struct exec_failure *failure)
{
    volatile struct exec_failure shared = {STEP_FORK, 0};
    pid_t keeper = getpid();
    pid_t pid = vfork();

    if (pid == 0) {
        shared.step = set_up_and_exec(command, keeper);
        shared.error = errno;
        _exit(STATUS_CANNOT_EXECUTE);
    }
    *failure = (struct exec_failure){shared.step, pid < 0 ? errno : shared.error};
    if (pid > 0 && failure->error)
        waitpid(pid, NULL, 0);
    else if (pid > 0 && command->is_held)
        leave_stopped(pid);
    return failure->error ? -1 : pid;
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
