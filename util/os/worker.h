/* A thread that makes one blocking call at a time for the event loop: a name lookup, an ssh
 * session, or I/O on the user's descriptors, which other programs share and so must stay blocking.
 * The thread takes no signals. */
#ifndef MUSTER_UTIL_OS_WORKER_H
#define MUSTER_UTIL_OS_WORKER_H

#include <event2/event.h>
#include <stdbool.h>

#include "util/error.h"

struct worker_calls {
    void (*perform)(void *task);           /* on the thread */
    void (*done)(void *owner, void *task); /* on the loop, which owns the task again; or NULL */
    void (*discard)(void *task);           /* on either, for a task that outlives the worker */
};

/* Takes `task`, and starts it. If no thread or descriptor is available, discards the task and
 * returns NULL. */
struct worker *worker_start(struct event_base *base, const struct worker_calls *calls, void *owner,
                            void *task, struct error *err);

/* The same, but on failure `task` stays the caller's. */
struct worker *worker_try(struct event_base *base, const struct worker_calls *calls, void *owner,
                          void *task, struct error *err);

/* For a client's stdio, never for the HNP: the thread starts with the first task, and a shortage
 * then or now ends the process with a message. */
struct worker *worker_new(struct event_base *base, const struct worker_calls *calls, void *owner);

/* Takes `task`. The worker must not be busy. */
void worker_submit(struct worker *worker, void *task);
bool worker_is_busy(const struct worker *worker);

/* Never waits for a task, which may be blocked for good. May be called by `done`. Accepts NULL. */
void worker_free(struct worker *worker);

#endif
