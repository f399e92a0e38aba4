/* Sends one list of files to several keepers. Each piece is read and compressed once, on a thread,
 * and kept until all have been sent it; so the fastest host is never far ahead of the slowest. */
#ifndef MUSTER_HNP_FILES_BROADCAST_H
#define MUSTER_HNP_FILES_BROADCAST_H

#include "hnp/keepers/keeper_ref.h"
#include "ship/archive/manifest.h"

/* Takes the manifest, and leaves it empty. `keepers` must not be empty. `job` is the job whose
 * shipped files these are, or 0 for the run's preloads; then each keeper's `preloads` is
 * updated. */
struct broadcast *broadcast_create(const struct keeper_list *keepers, struct manifest *manifest,
                                   int job);

/* A keeper that is left with part of the preloads is ended. */
void broadcast_free(struct broadcast *self);

/* Returns 1 once all remaining keepers have stored the files, 0 until then, or -1 on failure. */
int broadcast_advance(struct broadcast *self, struct error *err);

/* Adds the size of the files to `total`, and the bytes sent to every keeper so far to `done`. */
void broadcast_add_progress(const struct broadcast *self, long long *done, long long *total);

#endif
