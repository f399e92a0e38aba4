/* Bringing one link up, and afterwards keeping what carries it. The steps, each of which may wait:
 *
 *   a seat (--mca plm_rsh_num_concurrent) -> the host's ssh settings -> its address
 *     -> a turn at its sshd -> an attempt -> the daemon's marker
 *
 * Routes other than ssh go from the seat straight to the attempt. A failed attempt may lead to
 * another: later, by another route, or without the node's cached copy. */
#ifndef MUSTER_TRANSPORT_DIAL_DIAL_H
#define MUSTER_TRANSPORT_DIAL_DIAL_H

#include "transport/link.h"

/* Handlers run from the loop. Only `ended` may free the dial. */
struct dial_handler {
    /* The owner takes the stream. `rest` was read from it after the marker. */
    void (*up)(void *owner, int stream, struct bytes rest);
    void (*ended)(void *owner, const char *why);
};

/* A dialer holds what dials share. */
struct dialer *dialer_create(struct event_base *base, const struct link_settings *settings);
void dialer_free(struct dialer *dialer);

struct dial *dial_start(struct dialer *dialer, const struct link_target *target,
                        const struct dial_handler *handler, void *owner);

/* The stream has ended, or is of no use for `why`. Finds the cause, then calls `ended`. */
void dial_lost(struct dial *dial, const char *why);

const char *dial_kind(const struct dial *dial);
const char *dial_reason(const struct dial *dial);
void dial_free(struct dial *dial);

#endif
