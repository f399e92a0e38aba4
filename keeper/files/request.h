/* Makes a keeper's answer to a list of files: which it wants, and the sums of the blocks that it
 * has of them (ship/archive/wanted.h). A file's base is its earlier version in a tree or a copy, or
 * what this host itself has at the head's path. A zeroed request wants nothing. */
#ifndef MUSTER_KEEPER_FILES_REQUEST_H
#define MUSTER_KEEPER_FILES_REQUEST_H

#include "ship/archive/wanted.h"

struct file_request {
    char *answer; /* NULL until a file is wanted */
    size_t bits;  /* the size of each bitmap */
    size_t size, filled;
    long long bytes; /* of the wanted files, on the disk */

    struct bases bases; /* for unpacker_set_bases() */
    struct base *list;  /* those before `next` have been read */
    int base_count, next;
    long long offset; /* in the next base */
};

/* Wants entry `index` of `count`. Call these in the list's order, and request_add_base() only for
 * the entry that was just added. `earlier` is a path, and may be NULL. */
void request_add(struct file_request *self, const struct file_entry *entry, int index, int count);
void request_add_base(struct file_request *self, const struct file_entry *entry, int index,
                      const char *earlier);

/* Reads a few MiB of the bases. Returns true once all are read, and the answer is whole. */
bool request_advance(struct file_request *self);
struct bytes request_answer(const struct file_request *self); /* borrowed */

/* Call at the end of the stream. If bases were spoiled, returns true, and from now on wants only
 * their files, and those whole. */
bool request_spoiled_again(struct file_request *self);

void request_clear(struct file_request *self);

#endif
