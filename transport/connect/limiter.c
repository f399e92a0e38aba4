#include "transport/connect/limiter.h"

#include <stdlib.h>

#include "util/alloc.h"

struct limiter_queue {
    char *name;
    int admitted;
    TAILQ_HEAD(, limiter_ticket) waiting;
};

bool limiter_enter(struct limiter *limiter, const char *name, int limit,
                   struct limiter_ticket *ticket, struct event *wake)
{
    struct limiter_queue *queue = table_get(&limiter->queues, name);

    if (queue == NULL) {
        queue = xcalloc(1, sizeof *queue);
        queue->name = xstrdup(name);
        TAILQ_INIT(&queue->waiting);
        table_put(&limiter->queues, name, queue);
    }
    *ticket =
        (struct limiter_ticket){.queue = queue, .wake = wake, .admitted = queue->admitted < limit};
    if (ticket->admitted)
        queue->admitted++;
    else
        TAILQ_INSERT_TAIL(&queue->waiting, ticket, others);
    return ticket->admitted;
}

void limiter_leave(struct limiter *limiter, struct limiter_ticket *ticket)
{
    struct limiter_queue *queue = ticket->queue;

    if (queue == NULL)
        return;
    struct limiter_ticket *next = TAILQ_FIRST(&queue->waiting);

    if (!ticket->admitted) {
        TAILQ_REMOVE(&queue->waiting, ticket, others);
    } else if (next) {
        TAILQ_REMOVE(&queue->waiting, next, others);
        next->admitted = true;
        event_active(next->wake, EV_TIMEOUT, 0);
    } else if (--queue->admitted == 0) {
        table_remove(&limiter->queues, queue->name);
        free(queue->name);
        free(queue);
    }
    *ticket = (struct limiter_ticket){0};
}
