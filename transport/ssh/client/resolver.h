/* Resolves a host's name on a thread, so that the event loop does not block. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_RESOLVER_H
#define MUSTER_TRANSPORT_SSH_CLIENT_RESOLVER_H

#include <netinet/in.h>

#include "transport/ssh/config/access.h"
#include "util/os/worker.h"

enum {
    MOST_ADDRESSES = 8
};

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct addresses {
    union address items[MOST_ADDRESSES];
    int count;
    const char *problem;    /* why `count` is 0, if it is */
    bool lacks_descriptors; /* the lookup failed with EMFILE, whatever `problem` says */
};

/* Fills in `found`, then activates `done`. Neither is touched after worker_free(). */
struct worker *resolver_start(struct ssh_access *access, struct addresses *found,
                              struct event *done, struct error *err);

/* "ADDRESS PORT". The caller frees it. */
char *address_text(const union address *address);

#endif
