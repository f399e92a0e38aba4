/* Sends one list of files to several keepers. Each piece is read and compressed once, on a thread,
 * and kept until all have been sent it; so the fastest host is never far ahead of the slowest. */
#ifndef MUSTER_HNP_FILES_BROADCAST_H
#define MUSTER_HNP_FILES_BROADCAST_H

#include "hnp/keepers/keeper_ref.h"
#include "ship/archive/manifest.h"

/* Takes the manifest, and leaves it empty. There must be a keeper. `job` is the one whose shipped
 * tree this is, or 0 for the run's preloads, whose state it then keeps in each keeper. */
struct broadcast *broadcast_create(const struct keeper_list *keepers, struct manifest *manifest,
                                   int job);

/* A keeper that is left with part of the preloads is ended. */
void broadcast_free(struct broadcast *self);

/* Returns 1 once all keepers that are still there have stored it, 0 until then, or -1. */
int broadcast_advance(struct broadcast *self, struct error *err);

/* Adds the bytes of its files, and those of them that are under way. */
void broadcast_add_progress(const struct broadcast *self, long long *done, long long *total);

#endif
