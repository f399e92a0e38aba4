/* Adds to a rank's MSG_SPAWN what only its host knows, under PMI and PMIx alike. */
#ifndef MUSTER_KEEPER_RUN_SPAWN_REQUEST_H
#define MUSTER_KEEPER_RUN_SPAWN_REQUEST_H

#include "keeper/run/local_run.h"

/* Fills in `cwd` if it is NULL or empty, `places`, `hostfiles` and each `has_cwd`. The result is a
 * copy, for the caller to release. */
struct message spawn_request_complete(const struct local_rank *parent, struct message request);

#endif
