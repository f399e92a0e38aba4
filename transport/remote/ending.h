/* How a command on a host ended, or why it could not be started. It is the same for all routes. */
#ifndef MUSTER_TRANSPORT_REMOTE_ENDING_H
#define MUSTER_TRANSPORT_REMOTE_ENDING_H

#include "util/error.h"

enum {
    SSH_OWN_FAILURE = 255 /* the exit status of an ssh that could not do its part */
};

enum outcome {
    OUTCOME_UNKNOWN,     /* it has not ended */
    OUTCOME_EXITED,      /* the command ended, one way or another */
    OUTCOME_UNABLE,      /* libssh2 could not log in; OpenSSH may */
    OUTCOME_DROPPED,     /* sshd hung up before its banner, as it does past MaxStartups */
    OUTCOME_UNREACHABLE, /* no connection */
    OUTCOME_FAILED,      /* it failed, and another try would not help */
};

struct ending {
    enum outcome outcome;
    int status;       /* under OUTCOME_EXITED, unless there is a signal */
    char signal[16];  /* its name without "SIG", or empty */
    struct error why; /* under OUTCOME_EXITED, the last lines of stderr; else cause and fix */
};

/* Sets the outcome and `why` together. */
#define ending_set(ending, kind, ...)                                                              \
    ((ending)->outcome = (kind), error_set(&(ending)->why, __VA_ARGS__))

#endif
