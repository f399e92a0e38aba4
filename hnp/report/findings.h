/* The report of --check: a table of the hosts, then each problem found with its fix. */
#ifndef MUSTER_HNP_REPORT_FINDINGS_H
#define MUSTER_HNP_REPORT_FINDINGS_H

#include "hnp/files/sources.h"
#include "hnp/network/search.h"
#include "hnp/run/request.h"

/* Prints the report, and returns the exit status. `replies` maps a host's name to its reply to
 * MSG_CHECK. `head` is this machine if it was asked only for comparison, or else NULL. `sources` is
 * NULL if no files are to be sent. */
int findings_print(FILE *out, const struct request *request, const struct claims *claims,
                   const struct host *head, const struct table *replies,
                   const struct network_search *search, const struct sources *sources);

#endif
