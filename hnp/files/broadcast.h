/* Sends one list of files to several keepers. Each piece is read and compressed once, on a thread,
 * and kept until all have been sent it; so the fastest host is never far ahead of the slowest. */
#ifndef MUSTER_HNP_FILES_BROADCAST_H
#define MUSTER_HNP_FILES_BROADCAST_H

#include "hnp/files/sources.h"
#include "hnp/keepers/keeper_ref.h"
#include "ship/archive/manifest.h"

struct broadcast_handler {
    void *owner;
    void (*fell_short)(void *owner, struct host *host); /* see STREAM_FELL_SHORT */
};

/* Sends the entries of `manifest`, which is one of `sources`, that are `wanted`.
 * `keepers` must not be empty. `job` is the job whose shipped files these are, or 0 for the files
 * of the ranks' directory; then this ends the update of each keeper that stores them. */
struct broadcast *broadcast_create(const struct keeper_list *keepers, struct sources *sources,
                                   const struct manifest *manifest, struct bytes wanted, int job,
                                   struct broadcast_handler handler);
void broadcast_free(struct broadcast *self);

/* Returns 1 once all remaining keepers have stored the files, 0 until then, or -1 on failure. */
int broadcast_advance(struct broadcast *self, struct error *err);

/* The bytes of the files that have been sent to every keeper so far. */
long long broadcast_progress(const struct broadcast *self);

#endif
