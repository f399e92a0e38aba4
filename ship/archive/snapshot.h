/* Copies of files that a restart may have to send again after the user has changed them. The copies
 * lie in one unlinked temporary file, so that nothing stays behind. A zeroed snapshot is empty. */
#ifndef MUSTER_SHIP_ARCHIVE_SNAPSHOT_H
#define MUSTER_SHIP_ARCHIVE_SNAPSHOT_H

#include "ship/archive/manifest.h"

struct snapshot {
    int fd; /* none unless positive */
};

/* Copies as many files as fit in `limit` bytes, the most recently changed first, and points their
 * entries at the copies. Reading any other entry still fails if its file has changed. */
void snapshot_take(struct snapshot *self, struct manifest *const *manifests, int count,
                   long long limit);
void snapshot_clear(struct snapshot *self);

#endif
