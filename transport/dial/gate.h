/* Takes turns: at most so many tickets are inside each named lane, and the rest queue in order.
 * A zeroed gate is empty, and is again when every ticket has left. */
#ifndef MUSTER_TRANSPORT_DIAL_GATE_H
#define MUSTER_TRANSPORT_DIAL_GATE_H

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "util/table.h"

struct gate {
    struct table lanes;
};

/* A zeroed ticket is in no lane. */
struct ticket {
    struct lane *lane;
    struct event *wake;
    bool inside;
    TAILQ_ENTRY(ticket) queue;
};

/* Returns true if the ticket is let in at once; else `wake` is activated when it is. */
bool gate_enter(struct gate *gate, const char *name, int width, struct ticket *ticket,
                struct event *wake);

/* From inside, from the queue, or from nowhere. */
void gate_leave(struct gate *gate, struct ticket *ticket);

#endif
