/* Takes what comes from the hosts, frames and losses, to the request that it concerns. It checks
 * that a keeper speaks only for its own ranks. */
#ifndef MUSTER_HNP_DISPATCH_H
#define MUSTER_HNP_DISPATCH_H

#include "hnp/hnp.h"

/* The registry's handler, whose owner is the HNP. */
extern const struct registry_handler dispatch_handler;

/* The request's keeper on the host is gone, or cannot be reached, and its ranks with it. */
void dispatch_keeper_lost(struct hnp *hnp, struct request *request, struct host *host,
                          const char *why);

#endif
