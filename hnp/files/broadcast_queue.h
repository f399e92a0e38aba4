/* Gathers the hosts that want the same of one list of files, and gives each such group a broadcast,
 * a few at a time. A turn costs the same however many hosts there are. */
#ifndef MUSTER_HNP_FILES_BROADCAST_QUEUE_H
#define MUSTER_HNP_FILES_BROADCAST_QUEUE_H

#include "hnp/files/broadcast.h"

enum {
    BROADCASTS_AT_ONCE = 3 /* each takes some memory */
};

/* Set the first group of fields, which are borrowed and as for broadcast_create(), and zero the
 * rest. */
struct broadcast_queue {
    struct keeper_set *keepers;
    struct sources *sources;
    const struct bundle *bundle;
    int job;
    struct broadcast_handler handler;

    struct wanting_hosts **groups; /* those before `next` have begun */
    int count, next;
    struct table by_wish; /* those that have not, by the hash of what they want */
    struct broadcast *running[BROADCASTS_AT_ONCE];
    long long done, total; /* bytes of the finished groups' files, and of all */
};

/* `wanted` must be valid for the bundle, and is copied. */
void broadcast_queue_add(struct broadcast_queue *self, struct host *host, struct bytes wanted);

/* Returns 1 once all hosts that were added have their files, 0 until then, or -1 on failure. Hosts
 * that are added after a call may miss a broadcast that they could have shared. */
int broadcast_queue_advance(struct broadcast_queue *self, struct error *err);

long long broadcast_queue_done(const struct broadcast_queue *self); /* bytes of `total` */
void broadcast_queue_clear(struct broadcast_queue *self);

#endif
