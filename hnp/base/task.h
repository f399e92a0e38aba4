/* Work on files that is done on a thread: a stalled file server must not hold up the loop, and with
 * it every run's heartbeats. A task is the first member of a struct that owns all that the work
 * touches. */
#ifndef MUSTER_HNP_BASE_TASK_H
#define MUSTER_HNP_BASE_TASK_H

#include "hnp/base/context.h"

struct task {
    void (*perform)(struct task *task); /* on the thread */
    void (*discard)(struct task *task); /* frees the struct, on either side */
    bool is_busy;                       /* the rest of the struct is the thread's meanwhile */
    bool is_abandoned;
    double since;
};

/* The HNP is advanced when it is done. Fails only for want of a thread. */
int task_start(struct task *task, struct context *context, struct error *err);

/* For whoever has performed it. */
void task_done(struct task *task, struct context *context);

/* Has it discarded, now or when it is done. */
void task_release(struct task *task);

/* True once, when it has been busy for so long that the user should hear. */
bool task_is_overdue(struct task *task, struct context *context);

#endif
