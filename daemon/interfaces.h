/* Tells the HNP which network interfaces and RDMA ports this host has, and when they change. */
#ifndef MUSTER_DAEMON_INTERFACES_H
#define MUSTER_DAEMON_INTERFACES_H

#include <event2/event.h>

#include "transport/protocol/wire.h"

struct interfaces {
    struct host_network network; /* as the HNP is to have it */
    struct strv texts;           /* owns those of the interfaces */
    struct wire *channel;
    struct event *changes, *timer;
};

/* Looks now. Later changes go to `channel`. It is borrowed; `stack` is taken. */
struct interfaces *interfaces_create(struct event_base *base, struct wire *channel, char *stack);
void interfaces_free(struct interfaces *self);

#endif
