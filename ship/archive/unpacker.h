/* Turns a packer's pieces back into files below a directory, by the rules of writer.h. A file that
 * is not whole, or that does not match its entry's hash, is removed. */
#ifndef MUSTER_SHIP_ARCHIVE_UNPACKER_H
#define MUSTER_SHIP_ARCHIVE_UNPACKER_H

#include "ship/archive/wanted.h"

/* Both functions are optional. */
struct unpacker_handler {
    void *owner;

    /* Called for each entry once it is made. A file's entry has its hash by then. */
    void (*made)(void *owner, const struct file_entry *entry);

    /* Asked when a file is whole and its name is taken. Without this, that is an error. */
    bool (*may_replace)(void *owner, const struct file_entry *entry);
};

struct unpacker *unpacker_create(const char *root, struct unpacker_handler handler,
                                 struct error *err);
void unpacker_free(struct unpacker *self); /* accepts NULL */

/* From now on, any entry but a regular file at the top is an error. */
void unpacker_take_only_files(struct unpacker *self);

/* Borrows the bases, and notes the spoiled ones there. Without them, an entry with FILE_IS_DELTA is
 * an error. */
void unpacker_set_bases(struct unpacker *self, struct bases *bases);

/* After a failure, the unpacker can only be freed. */
int unpacker_take(struct unpacker *self, struct bytes piece, bool is_last, struct error *err);
long long unpacker_bytes(const struct unpacker *self); /* of content, so far */

#endif
