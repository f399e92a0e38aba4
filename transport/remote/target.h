/* A host to start a daemon on, as the user named it. It borrows its strings. */
#ifndef MUSTER_TRANSPORT_REMOTE_TARGET_H
#define MUSTER_TRANSPORT_REMOTE_TARGET_H

#include <stdbool.h>

struct link_target {
    const char *name;
    const char *user; /* NULL for the default */
    int port;         /* 0 for the default */
    bool may_ask;     /* somebody can answer the login's questions */
};

/* Whether the target is the machine and account that muster runs on. Resolves no name. */
bool link_target_is_here(const struct link_target *target);

#endif
