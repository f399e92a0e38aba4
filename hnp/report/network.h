/* Words for the ranks' network: what was chosen, and which hosts cannot reach each other. */
#ifndef MUSTER_HNP_REPORT_NETWORK_H
#define MUSTER_HNP_REPORT_NETWORK_H

#include <stdio.h>

#include "hnp/network/reachability.h"
#include "hnp/run/job.h"

void network_explain(FILE *out, const struct job *job);

/* Prints each obstacle, and the remedies, under `heading`. Returns whether there was any. */
bool network_print_obstacles(FILE *out, const char *heading, const struct reachability *probe);

#endif
