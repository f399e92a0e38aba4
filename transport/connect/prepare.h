/* The steps before a login. For ssh, they find the host's ssh settings and address, and wait until
 * its sshd can take one more login. For srun, they learn what the Slurm job holds on each host. */
#ifndef MUSTER_TRANSPORT_CONNECT_PREPARE_H
#define MUSTER_TRANSPORT_CONNECT_PREPARE_H

#include "transport/connect/setup_reader.h"
#include "transport/connect/steps.h"

/* Either may be called inside prepare_start(). */
struct prepare_handler {
    void (*ready)(void *owner);
    void (*failed)(void *owner, const struct ending *ending);
};

struct prepare {
    /* Borrowed, and given when the struct is made. */
    struct connector *connector;
    struct steps *steps;
    const struct link_target *target;
    const struct prepare_handler *handler;
    void *owner;

    enum route route;
    struct ssh_access *access; /* outlasts prepare_stop(); the owner releases it */
    struct addresses addresses;

    struct limiter_ticket server; /* limits `ssh -G` and scontrol, then logins to one sshd */
    struct limiter_ticket client; /* limits all name lookups, then all logins */
    struct limiter_ticket files;  /* admits one setup_reader at a time */
    struct setup_reader reader;
    char *answer;         /* of `ssh -G`, for the reader */
    struct backend query; /* `ssh -G` or scontrol, while `readable` is set */
    struct event *readable;
    struct evbuffer *printed;
    struct worker *resolver;
};

void prepare_start(struct prepare *prepare, enum route route);

/* Ends what is in progress, and lets the next link log in. */
void prepare_stop(struct prepare *prepare);

#endif
