/* Reaching the hosts that a run names, and keeping its user told meanwhile. */
#ifndef MUSTER_HNP_CORE_REACH_H
#define MUSTER_HNP_CORE_REACH_H

#include "hnp/core/state.h"

/* Claims and contacts the hosts that the run's options name, or this one if they name none.
 * On a standing cluster they must be members, and naming none claims none. */
int run_claim_hosts(struct run *run, struct claims *claims, struct error *err);

/* Whether all the claimed hosts are up or down; until then a terminal sees the progress. */
bool run_await_hosts(struct run *run, const struct claims *claims, double since);

void run_show_progress(struct run *run, const char *text);             /* "" removes it */
void run_describe_links(struct run *run, const struct claims *claims); /* for --verbose */

#endif
