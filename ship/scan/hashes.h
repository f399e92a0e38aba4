/* Computes the hashes of a manifest's files. An index in the user's cache maps each file_stamp to
 * its hash, so that only changed files are read again. */
#ifndef MUSTER_SHIP_SCAN_HASHES_H
#define MUSTER_SHIP_SCAN_HASHES_H

#include "ship/archive/manifest.h"

/* `subject`, such as the program's path, selects the index file. */
int hashes_fill_in(struct manifest *manifest, const char *subject, struct error *err);

int hashes_fill_in_one(struct file_entry *entry, struct error *err); /* with no index */

#endif
