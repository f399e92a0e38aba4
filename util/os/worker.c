#include "util/os/worker.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/status.h"

struct worker {
    const struct worker_calls *calls;
    void *owner;
    struct event *woken;
    bool started, busy;

    pthread_t thread;
    int wake_fd;
    pthread_mutex_t lock; /* guards what follows */
    pthread_cond_t changed;
    void *waiting, *finished;
    bool performing, dismissed;
};

static void destroy(struct worker *worker)
{
    if (worker->waiting)
        worker->calls->discard(worker->waiting);
    if (worker->finished)
        worker->calls->discard(worker->finished);
    close(worker->wake_fd);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}

/* Returns NULL once the worker is dismissed. */
static void *next_task(struct worker *worker)
{
    void *task = NULL;

    pthread_mutex_lock(&worker->lock);
    while (worker->waiting == NULL && !worker->dismissed)
        pthread_cond_wait(&worker->changed, &worker->lock);
    if (!worker->dismissed) {
        task = worker->waiting;
        worker->waiting = NULL;
        worker->performing = true;
    }
    pthread_mutex_unlock(&worker->lock);
    return task;
}

static void *serve(void *argument)
{
    struct worker *worker = argument;

    for (void *task; (task = next_task(worker));) {
        worker->calls->perform(task);
        pthread_mutex_lock(&worker->lock);
        worker->finished = task;
        worker->performing = false;
        bool orphaned = worker->dismissed;
        pthread_mutex_unlock(&worker->lock);
        if (orphaned) {
            destroy(worker);
            break;
        }
        eventfd_write(worker->wake_fd, 1);
    }
    return NULL;
}

static void on_woken(evutil_socket_t fd, short what, void *argument)
{
    struct worker *worker = argument;
    eventfd_t count;

    (void)what;
    eventfd_read(fd, &count);
    pthread_mutex_lock(&worker->lock);
    void *task = worker->finished;
    worker->finished = NULL;
    pthread_mutex_unlock(&worker->lock);
    worker->busy = false;
    worker->calls->done(worker->owner, task);
}

static int start_thread(struct worker *worker, struct error *err)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    worker->started = pthread_create(&worker->thread, NULL, serve, worker) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return worker->started ? 0 : fail(err, "cannot start a thread; raise ulimit -u or ulimit -v");
}

static struct worker *create(struct event_base *base, const struct worker_calls *calls, void *owner,
                             struct error *err)
{
    int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    if (wake_fd < 0) {
        error_set(err, "cannot open a descriptor: %s; raise ulimit -n", strerror(errno));
        return NULL;
    }
    struct worker *worker = xmalloc(sizeof *worker);

    *worker = (struct worker){.calls = calls, .owner = owner, .wake_fd = wake_fd};
    pthread_mutex_init(&worker->lock, NULL);
    pthread_cond_init(&worker->changed, NULL);
    worker->woken = must_have(event_new(base, wake_fd, EV_READ | EV_PERSIST, on_woken, worker));
    event_add(worker->woken, NULL);
    return worker;
}

struct worker *worker_start(struct event_base *base, const struct worker_calls *calls, void *owner,
                            void *task, struct error *err)
{
    struct worker *worker = create(base, calls, owner, err);

    if (worker == NULL || start_thread(worker, err) < 0) {
        worker_free(worker);
        calls->discard(task);
        return NULL;
    }
    worker_submit(worker, task);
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
    pthread_mutex_lock(&worker->lock);
    worker->waiting = task;
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

bool worker_is_busy(const struct worker *worker)
{
    return worker->busy;
}

void worker_free(struct worker *worker)
{
    if (worker == NULL)
        return;
    event_free(worker->woken);

    pthread_mutex_lock(&worker->lock);
    pthread_t thread = worker->thread;
    bool performing = worker->performing;
    worker->dismissed = true;
    pthread_cond_signal(&worker->changed);
    pthread_mutex_unlock(&worker->lock);

    if (performing) {
        pthread_detach(thread); /* it destroys the worker, should its call ever return */
        return;
    }
    if (worker->started)
        pthread_join(thread, NULL);
    destroy(worker);
}
