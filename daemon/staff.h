/* A daemon's keepers. Each run gets one, and frames pass between it and the channel unread. One
 * more is kept waiting, so that the next run costs no fork. The daemon owns the staff. */
#ifndef MUSTER_DAEMON_STAFF_H
#define MUSTER_DAEMON_STAFF_H

#include "daemon/node.h"

/* Borrows its arguments; the channel only until staff_dismiss(). */
struct staff *staff_create(struct event_base *base, const struct node *node, struct wire *channel);
void staff_free(struct staff *staff);

/* Hands a run to a keeper. `frame` holds its MSG_RUN. */
void staff_begin_run(struct staff *staff, const struct frame *frame);

/* Returns false if no keeper has the frame's run. */
bool staff_forward(struct staff *staff, const struct frame *frame);

/* Reaps the children that have ended, and clears up after keepers that could not. */
void staff_reap(struct staff *staff);

/* Has every keeper end its run and itself, and breaks the loop once they have. */
void staff_dismiss(struct staff *staff);

#endif
