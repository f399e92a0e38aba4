/* Computes the hashes of a manifest's files. An index in the user's cache maps each file_stamp to
 * its hash, so that only changed files are read again. */
#ifndef MUSTER_SHIP_SCAN_HASHES_H
#define MUSTER_SHIP_SCAN_HASHES_H

#include "ship/archive/manifest.h"
#include "util/strv.h"

/* `subject`, such as the program's path, selects the index file. An entry that has a hash keeps it,
 * and one that may change is left without if it cannot be read. */
/* An entry keeps FILE_NAMES_PLACES only if it has one of `places`, which may be NULL if none has
 * that flag. The subject must differ if the places do. */
int hashes_fill_in(struct manifest *manifest, const char *subject, const struct strv *places,
                   struct error *err);

#endif
