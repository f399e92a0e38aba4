#include "hnp/server/tasks.h"

#include <stdlib.h>

#include "util/alloc.h"
#include "util/list.h"
#include "util/os/worker.h"

struct task_thread {
    TAILQ_ENTRY(task_thread) siblings;
    struct tasks *tasks;
    struct worker *worker;
};

struct tasks {
    struct event_base *base;
    struct context *context;
    TAILQ_HEAD(, task_thread) threads;
};

static void perform(void *task)
{
    ((struct task *)task)->perform(task);
}

static void discard(void *task)
{
    ((struct task *)task)->discard(task);
}

static void end_thread(struct task_thread *thread)
{
    TAILQ_REMOVE(&thread->tasks->threads, thread, siblings);
    worker_free(thread->worker);
    free(thread);
}

static void done(void *owner, void *task)
{
    struct task_thread *thread = owner;

    task_done(task, thread->tasks->context);
    end_thread(thread);
}

struct tasks *tasks_create(struct event_base *base, struct context *context)
{
    struct tasks *tasks = xmemdup(&(struct tasks){.base = base, .context = context}, sizeof *tasks);

    TAILQ_INIT(&tasks->threads);
    return tasks;
}

void tasks_free(struct tasks *tasks)
{
    EACH (thread, &tasks->threads)
        end_thread(thread);
    free(tasks);
}

int tasks_start(struct tasks *tasks, struct task *task, struct error *err)
{
    static const struct worker_calls calls = {perform, done, discard};
    struct task_thread *thread = xmemdup(&(struct task_thread){.tasks = tasks}, sizeof *thread);

    TAILQ_INSERT_TAIL(&tasks->threads, thread, siblings);
    thread->worker = worker_try(tasks->base, &calls, thread, task, err);
    if (thread->worker)
        return 0;
    end_thread(thread);
    return -1;
}
