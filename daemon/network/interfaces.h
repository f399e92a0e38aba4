/* Tells the HNP which network interfaces and RDMA ports this host has, and when they change. */
#ifndef MUSTER_DAEMON_NETWORK_INTERFACES_H
#define MUSTER_DAEMON_NETWORK_INTERFACES_H

#include <event2/event.h>

#include "transport/protocol/wire.h"

struct interfaces {
    struct host_network network; /* the current state; owns its `stack` */
    struct strv texts;           /* owns the names and addresses in `network` */
    struct wire *channel;
    struct event *changes, *timer;
};

/* Lists the interfaces, and sends later changes on `channel`, which it borrows. Takes `stack`. */
struct interfaces *interfaces_create(struct event_base *base, struct wire *channel, char *stack);
void interfaces_free(struct interfaces *self);

#endif
