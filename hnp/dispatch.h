/* Routes events from the hosts, such as frames and lost links, to the requests that they concern.
 * It checks that a keeper reports only on its own ranks. */
#ifndef MUSTER_HNP_DISPATCH_H
#define MUSTER_HNP_DISPATCH_H

#include "hnp/hnp.h"

/* The registry's handler, whose owner is the HNP. */
extern const struct registry_handler dispatch_handler;

/* Frees the request's keeper on the host, which is gone or unreachable, and counts its ranks as
 * lost. */
void dispatch_keeper_lost(struct hnp *hnp, struct request *request, struct host *host,
                          const char *why);

/* Frees a keeper of a closing request without waiting for its MSG_DONE, if it has left nothing on
 * its host. That saves the run's last round trip. */
void dispatch_release_keeper(struct hnp *hnp, struct request *request, struct keeper_ref *keeper);

#endif
