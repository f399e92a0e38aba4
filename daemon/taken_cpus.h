/* Keeps the HNP told which of this host's CPUs other musters' ranks are bound to.
 *
 * Runs that start together would all find the same CPUs free. So daemons take turns: one holds the
 * host's turn from its greeting until its first ranks have their CPUs, and the next looks only
 * then. Neither the wait nor the turn lasts long, and the keeper checks again: see `if_free`. */
#ifndef MUSTER_DAEMON_TAKEN_CPUS_H
#define MUSTER_DAEMON_TAKEN_CPUS_H

#include "transport/protocol/wire.h"
#include "util/topology/topology.h"

struct taken_cpus {
    struct wire *channel;
    int fd; /* flock() on it is the turn */
    bool has_lock;
    char *told; /* the list that the HNP has */
    struct event *timer;
};

/* Waits for the turn and looks. Later changes go to `channel`, which is borrowed. */
struct taken_cpus *taken_cpus_create(struct event_base *base, struct wire *channel,
                                     const struct topology *topology);
void taken_cpus_free(struct taken_cpus *self);

void taken_cpus_unlock(struct taken_cpus *self); /* safe to repeat */

#endif
