/* Reads the ssh files that one login needs, on a thread: a home on a stalled file server must not
 * hold up the loop. It borrows the connector's setup, so only one may be at work at a time. */
#ifndef MUSTER_TRANSPORT_CONNECT_SETUP_READER_H
#define MUSTER_TRANSPORT_CONNECT_SETUP_READER_H

#include "transport/connect/connector.h"
#include "transport/ssh/config/setup.h"
#include "util/os/worker.h"

struct setup_reader {
    struct connector *connector;
    struct worker *worker;
    struct event *done;
    struct ssh_access **access;
    uint64_t group; /* a hash of setup_group() */
};

/* `printed` is the output of `ssh -G` for the target, or NULL. At the end, activates `finished` and
 * sets `*access`, which the caller releases. That is NULL if `ssh -G` must be run first. */
int setup_reader_start(struct setup_reader *reader, struct connector *connector,
                       const struct link_target *target, const char *printed,
                       struct ssh_access **access, struct event *finished, struct error *err);

void setup_reader_stop(struct setup_reader *reader); /* accepts a zeroed one; never waits */

#endif
