/* Reports to the HNP which of this host's CPUs other musters' ranks are bound to, and which
 * GPUs they have.
 *
 * Runs that start together would all find the same CPUs free. So a daemon holds a host-wide lock
 * from its greeting until its first ranks have their CPUs, and the next daemon reads the list only
 * then. The wait and the lock each end after 0.25 s, and the keeper checks again: see `if_free` in
 * message.h. */
#ifndef MUSTER_DAEMON_TAKEN_CPUS_H
#define MUSTER_DAEMON_TAKEN_CPUS_H

#include "transport/protocol/wire.h"
#include "util/topology/topology.h"

struct taken_cpus {
    struct wire *channel;
    int fd; /* the file of cpu_locks.h; flock() on it is the host-wide lock */
    bool has_lock;
    char *cpus, *gpus; /* the lists that the HNP was last sent */
    struct event *timer;
};

/* Waits for the lock, and reads the list. Sends later changes on `channel`, which it borrows. */
struct taken_cpus *taken_cpus_create(struct event_base *base, struct wire *channel,
                                     const struct topology *topology);
void taken_cpus_free(struct taken_cpus *self);

void taken_cpus_unlock(struct taken_cpus *self); /* safe to repeat */

#endif
