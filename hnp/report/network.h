/* Reports on the ranks' network: which interfaces were chosen, and which hosts are unreachable. */
#ifndef MUSTER_HNP_REPORT_NETWORK_H
#define MUSTER_HNP_REPORT_NETWORK_H

#include <stdio.h>

#include "hnp/network/reachability.h"
#include "hnp/run/job.h"

void network_explain(FILE *out, const struct job *job);

/* Prints the probe's failures and their remedies under `heading`. Returns whether there were
 * any. */
bool network_print_obstacles(FILE *out, const char *heading, const struct reachability *probe);

#endif
