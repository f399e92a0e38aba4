/* The words for a link that did not come up or was lost, where ssh's own failure is not why. */
#ifndef MUSTER_TRANSPORT_DIAL_EXPLAIN_H
#define MUSTER_TRANSPORT_DIAL_EXPLAIN_H

#include "transport/dial/ending.h"
#include "transport/dial/greeting.h"
#include "transport/dial/route.h"

/* The stream ended before the marker. */
void explain_no_greeting(enum route route, const struct link_settings *settings,
                         const struct heard *heard, const struct ending *ending, struct error *why);

/* An agent that does not pass stdin on. */
void explain_deafness(const struct link_settings *settings, struct error *why);

/* The stream ended after it. `wire_why` is the wire's own reason, or NULL. */
void explain_loss(enum route route, const struct ending *ending, const char *wire_why,
                  struct error *why);

#endif
