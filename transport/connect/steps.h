/* Runs the steps of a login from the event loop, one at a time, under --connect-timeout. */
#ifndef MUSTER_TRANSPORT_CONNECT_STEPS_H
#define MUSTER_TRANSPORT_CONNECT_STEPS_H

#include "transport/connect/backend.h"

struct step {
    void (*run)(void *argument);
    void *argument;
};

struct steps {
    struct connector *connector;
    struct event *wake, *deadline;
    struct step next, timed_out, after_exit;
    double timeout, due; /* of `deadline` */
    struct backend *awaited;
    double await_until;
};

/* Starts the timeout. */
void steps_init(struct steps *steps, struct connector *connector, struct step timed_out);
void steps_clear(struct steps *steps);

/* These four schedule the next step, in place of any that was scheduled. The second returns an
 * event, and the step runs when that is activated. */
void steps_later(struct steps *steps, double seconds, struct step step);
struct event *steps_when_activated(struct steps *steps, struct step step);

/* Runs the step once the limiter admits the ticket, maybe at once. A wait suspends the timeout. */
void steps_queue(struct steps *steps, struct limiter_ticket *ticket, const char *queue, int limit,
                 struct step step);

/* Runs the step once the backend has ended, or after a second at most. */
void steps_await_exit(struct steps *steps, struct backend *backend, struct step step);

/* Starts the timeout afresh; 0 for none. */
void steps_set_timeout(struct steps *steps, double seconds);

/* Drops the scheduled step. Steps that are scheduled later have no timeout. */
void steps_cancel(struct steps *steps);

#endif
