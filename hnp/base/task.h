/* File I/O that runs on a thread, so that a stalled file server cannot block the event loop and its
 * heartbeats. A task is the first member of a struct that owns all that the work touches. */
#ifndef MUSTER_HNP_BASE_TASK_H
#define MUSTER_HNP_BASE_TASK_H

#include "hnp/base/context.h"

struct task {
    void (*perform)(struct task *task); /* on the thread */
    void (*discard)(struct task *task); /* frees the outer struct, on either thread */
    bool is_busy;                       /* only the thread may touch the outer struct */
    bool is_abandoned;
    double since;
};

/* hnp_advance() is called when the task is done. Fails only if no thread can be started. */
int task_start(struct task *task, struct context *context, struct error *err);

/* The implementation of `start_task` calls this on the event loop, after `perform` has returned. */
void task_done(struct task *task, struct context *context);

/* Gives up the task. `discard` is called now, or when the thread has finished. */
void task_release(struct task *task);

/* Returns true once, when the task has run for so long that the user should be told. */
bool task_is_overdue(struct task *task, struct context *context);

#endif
