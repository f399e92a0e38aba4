/* Turns a packer's pieces back into files below a directory, by the rules of writer.h. A file that
 * is not whole, or that does not match its entry's hash, is removed. */
#ifndef MUSTER_SHIP_ARCHIVE_UNPACKER_H
#define MUSTER_SHIP_ARCHIVE_UNPACKER_H

#include "ship/archive/manifest.h"

/* Called for each entry once it is made. */
typedef void unpacker_handler(void *owner, const struct file_entry *entry);

struct unpacker_totals {
    int files, renamed;
    long long bytes;
};

/* `made` may be NULL. */
struct unpacker *unpacker_create(const char *root, unpacker_handler *made, void *owner,
                                 struct error *err);
void unpacker_free(struct unpacker *self); /* accepts NULL */

/* After a failure, the unpacker can only be freed. */
int unpacker_take(struct unpacker *self, struct bytes piece, bool is_last, struct error *err);
int unpacker_sync(struct unpacker *self, struct error *err); /* flushes the files to disk */
struct unpacker_totals unpacker_totals(const struct unpacker *self);

#endif
