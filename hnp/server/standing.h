/* --start: an HNP that stays behind, detached, as a standing cluster. */
#ifndef MUSTER_HNP_SERVER_STANDING_H
#define MUSTER_HNP_SERVER_STANDING_H

#include "cli/options.h"
#include "transport/local/cluster_dir.h"

/* Forks the HNP, with the start as its first request, and returns the socket of its client.
 * Call it before any thread or event loop exists. */
int standing_start(const struct options *options, const struct cluster_dir *home,
                   struct error *err);

#endif
