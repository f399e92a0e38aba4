#include "hnp/base/task.h"

#include <math.h>

static const double QUIET_SECONDS = 5;

int task_start(struct task *task, struct context *context, struct error *err)
{
    task->since = context->now;
    context_is_due(context, task->since + QUIET_SECONDS);
    task->is_busy = context->io.start_task(context->io.owner, task, err) == 0;
    return task->is_busy ? 0 : -1;
}

void task_done(struct task *task, struct context *context)
{
    task->is_busy = false;
    if (task->is_abandoned)
        task->discard(task);
    context_wake(context);
}

void task_release(struct task *task)
{
    task->is_abandoned = true;
    if (!task->is_busy)
        task->discard(task);
}

bool task_is_overdue(struct task *task, struct context *context)
{
    if (!task->is_busy || !context_is_due(context, task->since + QUIET_SECONDS))
        return false;
    task->since = INFINITY;
    return true;
}
