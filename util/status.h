/* The exit statuses that muster itself chooses. Any other is a rank's own. */
#ifndef MUSTER_UTIL_STATUS_H
#define MUSTER_UTIL_STATUS_H

#include <signal.h>
#include <sys/wait.h>

enum {
    STATUS_FAILED = 1,
    STATUS_REFUSED = 2,
    STATUS_TIMEOUT = 124,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
    STATUS_CANCELLED = STATUS_SIGNAL_BASE + SIGTERM,
    STATUS_HOST_LOST = 255,
};

/* The exit status that a shell would give for this wait status. */
static inline int status_from_wait(int status)
{
    return WIFSIGNALED(status) ? STATUS_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}

#endif
