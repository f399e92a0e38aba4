/* Sends a request to a peer, and brings its reply to a handler. The handler runs exactly once,
 * unless the call is cancelled: with the reply, at the deadline, or when the peer is lost.
 * There is no I/O and no clock in here.
 *
 * The caller owns the `struct call`, which must stay where it is while it is open. A zeroed one is
 * not open. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_CALL_H
#define MUSTER_TRANSPORT_PROTOCOL_CALL_H

#include <math.h>

#include "transport/protocol/peer.h"

#define NO_DEADLINE INFINITY

/* `reply` has the request's type, and is valid until the handler returns. If the peer never sent
 * one, it has the status REPLY_TIMEOUT or REPLY_LOST and a zeroed body. The call is closed by now,
 * so the handler may free it or use it again. */
typedef void reply_handler(void *owner, const struct message *reply);

struct call {
    LIST_ENTRY(call) siblings;
    TAILQ_ENTRY(call) by_deadline;
    struct peer *peer; /* NULL unless it is open */
    enum message_type type;
    int id;
    double deadline;
    reply_handler *handle;
    void *owner;
};

/* The ids and deadlines of all of a process's calls. */
struct call_table {
    int last_id;
    TAILQ_HEAD(timed_calls, call) timed; /* the earliest first */
};

void call_table_init(struct call_table *table);
void call_table_expire(struct call_table *table, double now);
double call_table_next_deadline(const struct call_table *table);

/* Sends the request with a new id. If `self` is still open, that earlier call is cancelled. */
void call(struct call *self, struct peer *to, const struct message *request, double deadline,
          reply_handler *handle, void *owner);
void call_cancel(struct call *self); /* safe to repeat; a reply that still comes is dropped */
bool call_is_open(const struct call *self);

/* Runs the handler of the reply's call, which may free the peer. Fails if their types differ. */
int call_take_reply(struct peer *from, const struct message *reply, struct error *err);

/* Completes each open call with REPLY_LOST. The handlers must not free the peer or call it. */
void call_fail_all(struct peer *lost);

#endif
