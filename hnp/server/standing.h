/* --start: runs the HNP as a background process that outlives the command: a standing cluster. */
#ifndef MUSTER_HNP_SERVER_STANDING_H
#define MUSTER_HNP_SERVER_STANDING_H

#include "cli/options.h"
#include "transport/local/cluster_dir.h"

/* Forks the HNP, whose first request is this --start, and returns the client's socket to it. Call
 * this before any thread or event loop exists. */
int standing_start(const struct options *options, const struct cluster_dir *home,
                   struct error *err);

#endif
