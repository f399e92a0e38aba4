/* The report of --check: a table of the hosts, then each problem found with its fix. */
#ifndef MUSTER_HNP_REPORT_FINDINGS_H
#define MUSTER_HNP_REPORT_FINDINGS_H

#include "hnp/files/sources.h"
#include "hnp/network/reachability.h"
#include "hnp/run/request.h"

/* `replies` has the answer of each of the request's keepers to MSG_CHECK, by its host's name.
 * `head` is this machine if it was asked only for comparison, or NULL; so may `sources` be.
 * Returns the exit status. */
int findings_print(FILE *out, const struct request *request, const struct claims *claims,
                   const struct host *head, const struct table *replies,
                   const struct reachability *probe, const struct sources *sources);

#endif
