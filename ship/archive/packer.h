/* Reads a manifest's files into one zstd stream, piece by piece: each entry, then its content. */
#ifndef MUSTER_SHIP_ARCHIVE_PACKER_H
#define MUSTER_SHIP_ARCHIVE_PACKER_H

#include "ship/archive/manifest.h"
#include "transport/protocol/stream.h"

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

/* The terms of a stream of pieces, with a window for so many. A keeper's results have the id 0. */
static inline struct stream_terms piece_stream_terms(uint32_t id, long pieces)
{
    return (struct stream_terms){FRAME_FILES, id, pieces * PIECE_BYTES, .least_charge = PIECE_BYTES,
                                 .confirms_all = true};
}

struct packer *packer_create(struct manifest *manifest); /* takes it, and leaves it empty */
void packer_free(struct packer *self);                   /* accepts NULL */

/* Reads a bounded amount, however well that compresses. */
int packer_next(struct packer *self, struct piece *piece, struct error *err);

/* All of `bytes` in one go, and back. The caller frees the result, which is NULL for garbage. */
struct bytes pack_bytes(struct bytes bytes);
struct bytes unpack_bytes(struct bytes packed);

#endif
