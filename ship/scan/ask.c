#include "ship/scan/ask.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/os/old_glibc.h"
#include "util/status.h"

enum {
    CONFINED_SECONDS = 60,
    MOST_ANSWER_BYTES = 16 << 20,
    /* The low half of a call's third argument. */
    FLAGS_OFFSET =
        offsetof(struct seccomp_data, args[2]) + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 4 : 0),
};

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), RETURN(SECCOMP_RET_ALLOW)

// clang-format off
static const struct sock_filter reading_only[] = {
    /* The calls of a 32-bit program have other numbers. */
    LOAD(offsetof(struct seccomp_data, arch)),
    BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, 1U << 31, 1, 0), RETURN(SECCOMP_RET_KILL),
    LOAD(offsetof(struct seccomp_data, nr)),
    ALLOW(read), ALLOW(pread64), ALLOW(write), ALLOW(writev), ALLOW(lseek), ALLOW(close),
    ALLOW(fstat), ALLOW(newfstatat), ALLOW(faccessat), ALLOW(readlinkat), ALLOW(getdents64),
    ALLOW(mmap), ALLOW(munmap), ALLOW(mremap), ALLOW(mprotect), ALLOW(brk), ALLOW(futex),
    ALLOW(getcwd), ALLOW(getuid), ALLOW(geteuid), ALLOW(getgid), ALLOW(getegid), ALLOW(getpid),
    ALLOW(gettid), ALLOW(uname), ALLOW(getrandom), ALLOW(clock_gettime), ALLOW(set_tid_address),
    ALLOW(rt_sigaction), ALLOW(rt_sigprocmask), ALLOW(dup), ALLOW(execve), ALLOW(exit_group),
#ifdef __x86_64__
    ALLOW(arch_prctl), ALLOW(stat), ALLOW(lstat), ALLOW(access), ALLOW(readlink),
#endif
    /* Python asks whether its descriptors are open, and will be closed by an exec. */
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 2),
    LOAD(FLAGS_OFFSET - sizeof(__u64)), BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, F_GETFL, 4, 3),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 3),
    LOAD(FLAGS_OFFSET), BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_ACCMODE | O_CREAT | O_TRUNC, 1, 0),
    RETURN(SECCOMP_RET_ALLOW),
    RETURN(SECCOMP_RET_ERRNO | EACCES),
};
// clang-format on

static bool confine(void)
{
    struct sock_fprog filter = {COUNT_OF(reading_only), (struct sock_filter *)reading_only};

    alarm(CONFINED_SECONDS);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MOST_ANSWER_BYTES, MOST_ANSWER_BYTES});
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

/* Runs in our memory, beside other threads, so it makes system calls only. */
static void set_up_and_exec(const struct question *question, int out, int errors)
{
    sigset_t none;

    setsid(); /* it must not read the terminal */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    dup2(out, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    bool is_placed = chdir(question->cwd) == 0 || chdir("/") == 0;
    bool is_confined = (question->is_confined || question->is_for_spawn) && confine();

    if ((is_confined || !question->is_for_spawn) && is_placed)
        execve(question->argv.items[0], question->argv.items, question->env.items);
}

/* posix_spawn() cannot confine a process. Returns its wait status. */
/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
static int run(const struct question *question, int out, int errors)
{
    pid_t pid = vfork();

    if (pid == 0) {
        set_up_and_exec(question, out, errors);
        _exit(STATUS_CANNOT_EXECUTE);
    }
    int status = -1;

    while (pid > 0 && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}
/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */

static void read_and_close(int fd, char separator, struct strv *pieces)
{
    file_read_pieces(pieces, separator, "/proc/self/fd/%d", fd);
    close(fd);
}

int ask(const struct question *question, char separator, struct strv *answer, struct error *err)
{
    CLEANUP(strv_clear) struct strv said = {0};
    int out = memfd_create("answer", MFD_CLOEXEC), errors = memfd_create("errors", MFD_CLOEXEC);
    int status = out >= 0 && errors >= 0 ? run(question, out, errors) : -1;

    if (status < 0)
        error_set(err, "no process can be started: %m");
    read_and_close(out, separator, answer);
    read_and_close(errors, '\n', &said);
    if (status <= 0)
        return status;
    /* The host is told why its spawn has failed, and a confined process could quote any file. */
    if (said.count == 0 || question->is_for_spawn)
        return fail(err, "%s has failed", question->argv.items[0]);
    return fail(err, "%s", scrub_controls(said.items[said.count - 1], ' ', ""));
}

void question_clear(struct question *question)
{
    strv_clear(&question->argv);
    strv_clear(&question->env);
}
