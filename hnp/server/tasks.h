/* Performs the core's tasks, each on a thread of its own. */
#ifndef MUSTER_HNP_SERVER_TASKS_H
#define MUSTER_HNP_SERVER_TASKS_H

#include <event2/event.h>

#include "hnp/base/task.h"

struct tasks *tasks_create(struct event_base *base, struct context *context);

/* Does not wait for running tasks. task_release() must have been called on each. */
void tasks_free(struct tasks *tasks);

/* For struct hnp_io. */
int tasks_start(struct tasks *tasks, struct task *task, struct error *err);

#endif
