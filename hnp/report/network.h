/* Reports on the ranks' network: what was chosen, and the evidence for it. */
#ifndef MUSTER_HNP_REPORT_NETWORK_H
#define MUSTER_HNP_REPORT_NETWORK_H

#include <stdio.h>

#include "hnp/run/job.h"

void network_explain(FILE *out, const struct job *job);

/* For --check, once its search is over. Returns whether a job would fail or hang. */
bool network_print_check(FILE *out, const struct network_search *search);

/* Call when the tunnel has opened a connection between two hosts. Tells the user of the first. */
void network_note_carried(struct run *run, struct host *one, struct host *other);

#endif
