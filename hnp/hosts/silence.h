/* Decides when a silent link is a lost host. An outage shorter than --link-timeout must be
 * survived, but TCP backs off, and may say nothing for as long again once the network is back.
 * So at the timeout a second login, the probe, asks whether the host can be reached. With
 * --reconnect, that login takes the link over instead. */
#ifndef MUSTER_HNP_HOSTS_SILENCE_H
#define MUSTER_HNP_HOSTS_SILENCE_H

#include "hnp/base/context.h"

/* One link's probe. It is zeroed while frames arrive on the link. Its host owns it. */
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
    double heard; /* when the last frame arrived */
    struct link_target target;
    double login_seconds;
    bool is_local;     /* the daemon is our child, so there is no outage to wait out */
    bool needs_typing; /* the login asks the user, so a probe cannot log in */
    struct link *link;
};

double silence_between_beats(double timeout);
/* The longest silence that an outage shorter than `timeout` can cause. */
double silence_longest(double timeout);
double silence_login_seconds(double last_login); /* how long to wait for a second login */

/* Call at each check of the links. Fails once the host counts as lost. */
int silence_check(struct silence *silence, struct context *context, const struct silent_link *link,
                  struct error *err);

/* Probes before the timeout, for a host that a job waits for. Starts a probe unless one is under
 * way, and returns whether one has succeeded. */
bool silence_probe(struct silence *silence, struct context *context,
                   const struct silent_link *link);
void silence_clear(struct silence *silence);

#endif
