/* The summary that --keep-going prints at the end: which ranks failed, and how. Zeroed is empty. */
#ifndef MUSTER_HNP_RUN_FAILURES_H
#define MUSTER_HNP_RUN_FAILURES_H

#include "hnp/base/client_ref.h"

struct failures {
    struct failure **items;
    int count;
    struct table by_text;
};

/* Returns whether this is the first rank of its job to fail with the text `what`. */
bool failures_add(struct failures *failures, int job, int rank, const char *host, const char *what);

/* Prints the summary, if anything failed, and frees it. */
void failures_report(struct failures *failures, struct client_ref *client);

#endif
