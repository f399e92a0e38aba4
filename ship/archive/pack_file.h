/* Writes a stream of files, as a packer makes it (packer.h), to a blocking descriptor. After a
 * failure nothing more is written, and `error` has its errno. */
#ifndef MUSTER_SHIP_ARCHIVE_PACK_FILE_H
#define MUSTER_SHIP_ARCHIVE_PACK_FILE_H

#include "ship/archive/manifest.h"

struct pack_file {
    int fd, error;
    struct ZSTD_CCtx_s *zstd; /* NULL until something is added */
    char *piece;
    size_t size;
};

/* To begin, set `fd` and zero the rest. An entry must be followed by exactly its size in bytes. */
void pack_file_add_entry(struct pack_file *self, const struct file_entry *entry);
void pack_file_add(struct pack_file *self, const void *bytes, size_t size);
void pack_file_end(struct pack_file *self);
void pack_file_clear(struct pack_file *self);

#endif
