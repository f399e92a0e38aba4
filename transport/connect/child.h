/* The local processes that reach a host: ssh, srun, a launch agent, or the daemon itself. Each has
 * a session of its own, so it gets no signal from the terminal and cannot prompt on it. A reaper
 * waits for those that have been released; it needs no SIGCHLD handler. */
#ifndef MUSTER_TRANSPORT_CONNECT_CHILD_H
#define MUSTER_TRANSPORT_CONNECT_CHILD_H

#include <event2/event.h>

#include "util/error.h"
#include "util/strv.h"

struct child_command {
    struct strv argv, env;
    bool is_muster;    /* run muster's own executable, which inherits our stderr */
    bool is_silent;    /* with `is_muster`: stderr is /dev/null, as it may outlive our terminal */
    bool dies_with_us; /* gets SIGTERM even if we are killed */
};

enum release_mode {
    RELEASE_WAIT,      /* it ends by itself, at the end of its input */
    RELEASE_TERMINATE, /* SIGTERM to the child and to all that it started */
};

struct reaper *reaper_create(struct event_base *base);

/* Waits briefly for the released children, then kills them. */
void reaper_free(struct reaper *reaper);

/* `stream` gets a non-blocking socket to the child's stdin and stdout, which the caller closes.
 * A program that cannot be run says so on its stderr and exits with 127. */
struct child *child_start(struct reaper *reaper, const struct child_command *command, int *stream,
                          struct error *err);

/* Returns whether the child has ended. If so, `status` gets its wait status. */
bool child_ended(struct child *child, int *status);

/* The end of its stderr so far. */
const char *child_stderr(struct child *child);

/* Hands the child to the reaper. Accepts NULL. */
void child_release(struct child *child, enum release_mode mode);

#endif
