/* What all links to hosts share: the user's settings for reaching them, the limits on concurrent
 * logins, the ssh files as read, and the executables to send. It outlives the links. */
#ifndef MUSTER_TRANSPORT_CONNECT_CONNECTOR_H
#define MUSTER_TRANSPORT_CONNECT_CONNECTOR_H

#include "transport/bootstrap/image.h"
#include "transport/connect/limiter.h"
#include "transport/connect/settings.h"
#include "transport/connect/slurm_job.h"

struct connector {
    struct event_base *base;
    const struct link_settings *settings;
    struct reaper *reaper;
    struct limiter limiter;
    /* `setup`, `images` and `slurm` are made when first needed, and dropped whenever no link is
     * connecting, so that a standing cluster keeps no keys in memory. `setup` may also be dropped
     * between any two steps of a link. */
    int connecting;
    struct ssh_setup *setup; /* also NULL while it is lent */
    long setups_dropped;
    struct images images;
    struct slurm_job slurm;

    int pump_threads;        /* how many threads are relaying for libssh2 sessions */
    int closing;             /* closed links that still have to tell their daemons */
    struct event *same_turn; /* active from a link's start until that loop iteration ends */
};

/* Borrows the settings. Costs next to nothing until a link needs ssh. */
struct connector *connector_create(struct event_base *base, const struct link_settings *settings);

/* All links must be closed. Runs the loop until they have told their daemons. Waits briefly for
 * their local processes, then kills them. */
void connector_free(struct connector *connector);

/* A link calls these when it starts to connect, and when it is up or has failed. */
void connector_begin(struct connector *connector);
void connector_end(struct connector *connector);

/* The connector's setup, while a thread reads files into it. `setup` is NULL if it has yet to be
 * made. If the connector has dropped its setup meanwhile, the returned one is freed as outdated. */
struct setup_loan {
    struct ssh_setup *setup;
    long setups_dropped;
};

struct setup_loan connector_lend_setup(struct connector *connector);
void connector_return_setup(struct connector *connector, struct setup_loan loan);

#endif
