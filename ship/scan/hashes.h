/* Gives a manifest's files their hashes. An index in the user's cache remembers each by the file's
 * stamp, so that only what has changed is read again. */
#ifndef MUSTER_SHIP_SCAN_HASHES_H
#define MUSTER_SHIP_SCAN_HASHES_H

#include "ship/archive/manifest.h"

/* `subject` is any text that tells which index to use. */
int hashes_fill_in(struct manifest *manifest, const char *subject, struct error *err);

int hashes_fill_in_one(struct file_entry *entry, struct error *err); /* with no index */

#endif
