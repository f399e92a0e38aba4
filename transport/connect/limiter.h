/* Named counting semaphores for the event loop, which limit concurrent logins. Each queue admits up
 * to its limit of tickets, and the rest wait in order. A zeroed limiter is empty. It holds no
 * memory once all tickets have left. */
#ifndef MUSTER_TRANSPORT_CONNECT_LIMITER_H
#define MUSTER_TRANSPORT_CONNECT_LIMITER_H

#include <event2/event.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "util/table.h"

struct limiter {
    struct table queues;
};

/* A zeroed ticket is in no queue. */
struct limiter_ticket {
    struct limiter_queue *queue;
    struct event *wake;
    bool admitted;
    TAILQ_ENTRY(limiter_ticket) others;
};

/* Returns true if the ticket is admitted at once; else `wake` is activated when it is. */
bool limiter_enter(struct limiter *limiter, const char *name, int limit,
                   struct limiter_ticket *ticket, struct event *wake);

/* Takes the ticket out of its queue, admitted or not. Accepts a zeroed ticket. */
void limiter_leave(struct limiter *limiter, struct limiter_ticket *ticket);

#endif
