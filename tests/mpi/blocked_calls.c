/* Waits in each call that a ptrace stop would make fail with EINTR, a thread for each.
 *
 *   blocked_calls SECONDS    the timeout of every call that takes one
 *
 * Prints "waiting", then "ended call=NAME error=ERRNO early=0|1" for each call that returns. Those
 * without a timeout end after the others. SIGUSR1 has a handler, and only "signalled" takes it. */
#include <errno.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct call {
    const char *name;
    long (*make)(const struct call *call);
    int seconds, semaphores;
    pthread_t thread;
};

static int with_timeout(int fd, const struct call *call)
{
    struct timeval timeout = {.tv_sec = call->seconds};

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    return fd;
}

static int idle_socket(const struct call *call)
{
    int ends[2];

    socketpair(AF_UNIX, SOCK_DGRAM, 0, ends);
    return with_timeout(ends[0], call);
}

/* The kernel gives it a name. */
static int listener(void)
{
    int fd = socket(AF_UNIX, SOCK_STREAM, 0);

    if (bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t)) || listen(fd, 0))
        abort();
    return fd;
}

static long in_epoll_wait(const struct call *call)
{
    return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, call->seconds * 1000);
}

static long in_epoll_pwait(const struct call *call)
{
    sigset_t others;

    sigfillset(&others);
    sigdelset(&others, SIGUSR1);
    return epoll_pwait(epoll_create1(0), &(struct epoll_event){0}, 1, call->seconds * 1000,
                       &others);
}

static long in_sigtimedwait(const struct call *call)
{
    sigset_t none;

    sigemptyset(&none);
    return sigtimedwait(&none, NULL, &(struct timespec){.tv_sec = call->seconds});
}

static long in_sigwaitinfo(const struct call *call)
{
    sigset_t wanted;

    (void)call;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR2);
    return sigwaitinfo(&wanted, NULL);
}

static long in_semtimedop(const struct call *call)
{
    return semtimedop(call->semaphores, &(struct sembuf){.sem_op = -2}, 1,
                      &(struct timespec){.tv_sec = call->seconds});
}

static long in_semop(const struct call *call)
{
    return semop(call->semaphores, &(struct sembuf){.sem_op = -1}, 1);
}

static long in_recv(const struct call *call)
{
    return recv(idle_socket(call), &(char){0}, 1, 0);
}

static long in_read(const struct call *call)
{
    return read(idle_socket(call), &(char){0}, 1);
}

static long in_send(const struct call *call)
{
    int fd = idle_socket(call);

    while (send(fd, "", 1, 0) > 0)
        continue;
    return -1;
}

static long in_accept(const struct call *call)
{
    return accept(with_timeout(listener(), call), NULL, NULL);
}

static long in_connect(const struct call *call)
{
    struct sockaddr name;
    socklen_t size = sizeof name;

    getsockname(listener(), &name, &size);
    while (connect(with_timeout(socket(AF_UNIX, SOCK_STREAM, 0), call), &name, size) == 0)
        continue;
    return -1;
}

static long in_io_getevents(const struct call *call)
{
    aio_context_t context = 0;

    if (syscall(SYS_io_setup, 1, &context) < 0)
        return sleep((unsigned)call->seconds); /* this kernel has no such call */
    return syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0},
                   &(struct timespec){.tv_sec = call->seconds});
}

static long in_io_uring_enter(const struct call *call)
{
    struct io_uring_params ring = {0};
    struct timespec timeout = {.tv_sec = call->seconds};
    struct io_uring_getevents_arg wait = {.ts = (unsigned long)&timeout};
    long fd = syscall(SYS_io_uring_setup, 1, &ring);

    if (fd < 0 || !(ring.features & IORING_FEAT_EXT_ARG))
        return sleep((unsigned)call->seconds); /* likewise */
    return syscall(SYS_io_uring_enter, fd, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG,
                   &wait, sizeof wait);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *wait_in(void *argument)
{
    const struct call *call = argument;
    double start = now();

    prctl(PR_SET_NAME, call->name);
    int error = call->make(call) < 0 ? errno : 0;

    dprintf(1, "ended call=%s error=%d early=%d\n", call->name, error,
            now() - start < call->seconds - 0.1);
    return NULL;
}

static void on_signal(int number)
{
    (void)number;
}

#define CALL(call)                                                                                 \
    {                                                                                              \
        .name = #call, .make = in_##call                                                           \
    }

int main(int argc, char **argv)
{
    // clang-format off
    struct call calls[] = {
        CALL(sigwaitinfo), CALL(semop), /* without a timeout */
        CALL(epoll_wait), CALL(sigtimedwait), CALL(semtimedop), CALL(recv), CALL(read), CALL(send),
        CALL(accept), CALL(connect), CALL(io_getevents), CALL(io_uring_enter),
        {.name = "signalled", .make = in_epoll_pwait},
    };
    // clang-format on
    int count = sizeof calls / sizeof *calls, semaphores = semget(IPC_PRIVATE, 1, 0600);
    sigset_t all;

    signal(SIGUSR1, on_signal);
    sigemptyset(&all);
    sigaddset(&all, SIGUSR1);
    sigaddset(&all, SIGUSR2);
    sigprocmask(SIG_BLOCK, &all, NULL);
    for (int i = 0; i < count; i++) {
        calls[i].seconds = (int)strtol(argv[argc - 1], NULL, 10);
        calls[i].semaphores = semaphores;
        pthread_create(&calls[i].thread, NULL, wait_in, &calls[i]);
    }
    dprintf(1, "waiting\n");
    for (int i = 2; i < count; i++)
        pthread_join(calls[i].thread, NULL);
    pthread_kill(calls[0].thread, SIGUSR2);
    semop(semaphores, &(struct sembuf){.sem_op = 1}, 1);
    pthread_join(calls[0].thread, NULL);
    pthread_join(calls[1].thread, NULL);
    return semctl(semaphores, 0, IPC_RMID);
}
