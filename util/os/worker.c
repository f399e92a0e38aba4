#include "util/os/worker.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/events.h"
#include "util/status.h"

struct worker {
    const struct worker_calls *calls;
    void *owner;
    struct event *woken;
    bool started, busy;

    pthread_t thread;
    int wake_fd;
    sem_t posted; /* once for each task, and once for the end */
    _Atomic(void *) waiting, finished;
    atomic_int holders; /* the loop and the thread */
};

static void release(struct worker *worker)
{
    if (atomic_fetch_sub(&worker->holders, 1) > 1)
        return;
    if (worker->finished)
        worker->calls->discard(worker->finished);
    close(worker->wake_fd);
    sem_destroy(&worker->posted);
    free(worker);
}

/* Returns NULL once the worker is freed. */
static void *next_task(struct worker *worker)
{
    while (sem_wait(&worker->posted) < 0)
        continue;
    return atomic_exchange(&worker->waiting, NULL);
}

static void *serve(void *argument)
{
    struct worker *worker = argument;

    for (void *task; (task = next_task(worker));) {
        worker->calls->perform(task);
        worker->finished = task;
        eventfd_write(worker->wake_fd, 1);
    }
    release(worker);
    return NULL;
}

static void on_woken(evutil_socket_t fd, short what, void *argument)
{
    struct worker *worker = argument;
    void *task = atomic_exchange(&worker->finished, NULL);

    (void)what;
    eventfd_read(fd, &(eventfd_t){0});
    worker->busy = false;
    if (worker->calls->done)
        worker->calls->done(worker->owner, task);
}

static int start_thread(struct worker *worker, struct error *err)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker->started = pthread_create(&worker->thread, NULL, serve, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    worker->holders += worker->started;
    return worker->started ? 0 : fail(err, "cannot start a thread; raise ulimit -u or ulimit -v");
}

static struct worker *create(struct event_base *base, const struct worker_calls *calls, void *owner,
                             struct error *err)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (wake_fd < 0) {
        error_set(err, "cannot open a descriptor: %m; raise ulimit -n");
        return NULL;
    }
    struct worker *worker = xmalloc(sizeof *worker);

    *worker = (struct worker){.calls = calls, .owner = owner, .wake_fd = wake_fd, .holders = 1};
    sem_init(&worker->posted, 0, 0);
    worker->woken = watch_readable(base, wake_fd, on_woken, worker);
    return worker;
}

struct worker *worker_try(struct event_base *base, const struct worker_calls *calls, void *owner,
                          void *task, struct error *err)
{
    struct worker *worker = create(base, calls, owner, err);

    if (worker == NULL || start_thread(worker, err) < 0) {
        worker_free(worker);
        return NULL;
    }
    worker_submit(worker, task);
    return worker;
}

struct worker *worker_start(struct event_base *base, const struct worker_calls *calls, void *owner,
                            void *task, struct error *err)
{
    struct worker *worker = worker_try(base, calls, owner, task, err);

    if (worker == NULL)
        calls->discard(task);
    return worker;
}

static _Noreturn void give_up(const struct error *err)
{
    complain("%s", err->text);
    exit(STATUS_FAILED);
}

struct worker *worker_new(struct event_base *base, const struct worker_calls *calls, void *owner)
{
    struct error err;
    struct worker *worker = create(base, calls, owner, &err);

    if (worker == NULL)
        give_up(&err);
    return worker;
}

void worker_submit(struct worker *worker, void *task)
{
    struct error err;

    if (!worker->started && start_thread(worker, &err) < 0)
        give_up(&err);
    worker->busy = true;
    worker->waiting = task;
    sem_post(&worker->posted);
}

bool worker_is_busy(const struct worker *worker)
{
    return worker->busy;
}

void worker_free(struct worker *worker)
{
    if (worker == NULL)
        return;
    void *untouched = atomic_exchange(&worker->waiting, NULL);

    event_free(worker->woken);
    sem_post(&worker->posted);
    if (untouched)
        worker->calls->discard(untouched);
    if (worker->busy && !untouched && !worker->finished)
        pthread_detach(worker->thread); /* it frees the worker, should its call ever return */
    else if (worker->started)
        pthread_join(worker->thread, NULL);
    release(worker);
}
