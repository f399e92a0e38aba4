/* Decides when a silent link is a lost host. An outage shorter than --link-timeout must be
 * survived, but TCP backs off, and may say nothing for as long again once the network is back.
 * So at the timeout a second login, the probe, asks whether the host can be reached. With
 * --reconnect, that login takes the link over instead. */
#ifndef MUSTER_HNP_HOSTS_SILENCE_H
#define MUSTER_HNP_HOSTS_SILENCE_H

#include "hnp/base/context.h"

/* Zeroed while the link is heard. */
struct silence {
    struct context *context;
    enum {
        PROBE_NOT_SENT,
        PROBE_SENT,
        PROBE_ANSWERED,
        PROBE_FAILED
    } state;
    struct link *probe;
    double probe_deadline;
};

struct silent_link {
    double heard; /* last */
    struct link_target target;
    double login_seconds;
    bool is_local;     /* it has no network to wait for */
    bool needs_typing; /* so a probe could not log in */
    struct link *link;
};

double silence_between_beats(double timeout);
double silence_longest(double timeout); /* that an outage shorter than `timeout` can cause */

/* To be asked in every turn. Fails once the host counts as lost. */
int silence_check(struct silence *silence, struct context *context, const struct silent_link *link,
                  struct error *err);

/* For a link that is awaited before its time is spent. Sends a probe unless one is out, and returns
 * whether one has been answered. */
bool silence_probe(struct silence *silence, struct context *context,
                   const struct silent_link *link);
void silence_clear(struct silence *silence);

#endif
