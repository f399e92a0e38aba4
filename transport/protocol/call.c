#include "transport/protocol/call.h"

#include <limits.h>

void call_table_init(struct call_table *table)
{
    table->last_id = 0;
    TAILQ_INIT(&table->timed);
}

/* A new deadline is nearly always the latest, so the search starts at the end. */
static void add_timed(struct call_table *table, struct call *self)
{
    struct call *before = TAILQ_LAST(&table->timed, timed_calls);

    while (before && before->deadline > self->deadline)
        before = TAILQ_PREV(before, timed_calls, by_deadline);
    if (before)
        TAILQ_INSERT_AFTER(&table->timed, before, self, by_deadline);
    else
        TAILQ_INSERT_HEAD(&table->timed, self, by_deadline);
}

void call(struct call *self, struct peer *to, const struct message *request, double deadline,
          reply_handler *handle, void *owner)
{
    struct message numbered = *request;

    call_cancel(self);
    numbered.id = to->table->last_id = to->table->last_id % INT_MAX + 1;
    *self = (struct call){.peer = to, request->type, numbered.id, deadline, handle, owner};
    LIST_INSERT_HEAD(&to->calls, self, siblings);
    if (deadline != NO_DEADLINE)
        add_timed(to->table, self);
    peer_send(to, &numbered);
}

void call_cancel(struct call *self)
{
    if (self->peer == NULL)
        return;
    LIST_REMOVE(self, siblings);
    if (self->deadline != NO_DEADLINE)
        TAILQ_REMOVE(&self->peer->table->timed, self, by_deadline);
    self->peer = NULL;
}

bool call_is_open(const struct call *self)
{
    return self->peer != NULL;
}

static void complete(struct call *self, const struct message *reply)
{
    call_cancel(self);
    self->handle(self->owner, reply);
}

static void complete_without_reply(struct call *self, enum reply_status status)
{
    struct message reply = message_reply(self->type, self->id);

    reply.status = status;
    complete(self, &reply);
}

int call_take_reply(struct peer *from, const struct message *reply, struct error *err)
{
    struct call *open = LIST_FIRST(&from->calls);

    while (open && open->id != reply->id)
        open = LIST_NEXT(open, siblings);
    if (open && (open->type != reply->type || reply->status == REPLY_LOST))
        return fail(err, "it sent a wrong reply to a %s request", message_name(open->type));
    if (open)
        complete(open, reply);
    return 0;
}

void call_fail_all(struct peer *lost)
{
    while (!LIST_EMPTY(&lost->calls))
        complete_without_reply(LIST_FIRST(&lost->calls), REPLY_LOST);
}

double call_table_next_deadline(const struct call_table *table)
{
    return TAILQ_EMPTY(&table->timed) ? NO_DEADLINE : TAILQ_FIRST(&table->timed)->deadline;
}

void call_table_expire(struct call_table *table, double now)
{
    while (call_table_next_deadline(table) <= now)
        complete_without_reply(TAILQ_FIRST(&table->timed), REPLY_TIMEOUT);
}
