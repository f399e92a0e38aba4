/* Reads a manifest's files into one zstd stream, piece by piece: each entry, then its content. */
#ifndef MUSTER_SHIP_ARCHIVE_PACKER_H
#define MUSTER_SHIP_ARCHIVE_PACKER_H

#include "ship/archive/manifest.h"

enum {
    PIECE_BYTES = 128 << 10,
    PACK_WINDOW_LOG = 21
};

struct piece {
    char *bytes; /* the caller frees them */
    size_t size;
    long long content; /* how much of the files is in the pieces so far */
    bool is_last;
};

struct packer *packer_create(struct manifest *manifest); /* takes it, and leaves it empty */
void packer_free(struct packer *self);                   /* accepts NULL */

/* Reads a bounded amount, however well that compresses. */
int packer_next(struct packer *self, struct piece *piece, struct error *err);

/* All of `bytes` in one go, and back. The caller frees the result, which is NULL for garbage. */
struct bytes pack_bytes(struct bytes bytes);
struct bytes unpack_bytes(struct bytes packed);

#endif
