#include "transport/dial/gate.h"

#include <stdlib.h>

#include "util/alloc.h"

struct lane {
    char *name;
    int inside;
    TAILQ_HEAD(, ticket) waiting;
};

bool gate_enter(struct gate *gate, const char *name, int width, struct ticket *ticket,
                struct event *wake)
{
    struct lane *lane = table_get(&gate->lanes, name);

    if (lane == NULL) {
        lane = xcalloc(1, sizeof *lane);
        lane->name = xstrdup(name);
        TAILQ_INIT(&lane->waiting);
        table_put(&gate->lanes, name, lane);
    }
    *ticket = (struct ticket){.lane = lane, .wake = wake, .inside = lane->inside < width};
    if (ticket->inside)
        lane->inside++;
    else
        TAILQ_INSERT_TAIL(&lane->waiting, ticket, queue);
    return ticket->inside;
}

void gate_leave(struct gate *gate, struct ticket *ticket)
{
    struct lane *lane = ticket->lane;

    if (lane == NULL)
        return;
    struct ticket *next = TAILQ_FIRST(&lane->waiting);

    if (!ticket->inside) {
        TAILQ_REMOVE(&lane->waiting, ticket, queue);
    } else if (next) {
        TAILQ_REMOVE(&lane->waiting, next, queue);
        next->inside = true;
        event_active(next->wake, EV_TIMEOUT, 0);
    } else if (--lane->inside == 0) {
        table_remove(&gate->lanes, lane->name);
        free(lane->name);
        free(lane);
    }
    if (gate->lanes.count == 0)
        table_clear(&gate->lanes, NULL);
    *ticket = (struct ticket){0};
}
