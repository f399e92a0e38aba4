/* Computes the hashes of a manifest's files. An index in the user's cache maps each file_stamp to
 * its hash, so that only changed files are read again. */
#ifndef MUSTER_SHIP_SCAN_HASHES_H
#define MUSTER_SHIP_SCAN_HASHES_H

#include "ship/archive/manifest.h"

/* `subject`, such as the program's path, selects the index file. An entry that has a hash keeps it,
 * and one that may change is left without if it cannot be read. */
int hashes_fill_in(struct manifest *manifest, const char *subject, struct error *err);

#endif
