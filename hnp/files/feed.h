/* Sends one list of files to several keepers. Each piece is read and compressed once, on a thread,
 * and kept until all have been sent it; so the fastest host is never far ahead of the slowest. */
#ifndef MUSTER_HNP_FILES_FEED_H
#define MUSTER_HNP_FILES_FEED_H

#include "hnp/keepers/keeper_ref.h"
#include "ship/archive/manifest.h"

/* Takes the manifest, and leaves it empty. `job` is as in struct file_message. */
struct feed *feed_create(struct keeper_set *keepers, struct manifest *manifest, int job);
/* Only before it first advances. Returns the recipient's number. */
int feed_add_host(struct feed *feed, struct host *host);
void feed_free(struct feed *feed);

/* Returns 1 once all hosts that are still there have stored it, 0 until then, or -1. */
int feed_advance(struct feed *feed, struct error *err);

bool feed_is_stored(const struct feed *feed, int recipient);

/* Returns whether the message was for this feed. */
bool feed_take_stored(struct feed *feed, const struct host *host,
                      const struct file_message *stored);

/* Adds the bytes of its files, and those of them that are under way. */
void feed_add_progress(const struct feed *feed, long long *done, long long *total);

#endif
