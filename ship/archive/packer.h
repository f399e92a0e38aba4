/* Compresses a manifest's files into one zstd stream, returned in pieces of up to PIECE_BYTES. The
 * stream holds each encoded entry, followed by the file's content, or by the blocks of it that the
 * host lacks (wanted.h). */
#ifndef MUSTER_SHIP_ARCHIVE_PACKER_H
#define MUSTER_SHIP_ARCHIVE_PACKER_H

#include "ship/archive/wanted.h"
#include "transport/protocol/stream.h"

enum {
    PIECE_BYTES = 128 << 10,
    PACK_WINDOW_LOG = 21
};

struct piece {
    char *bytes; /* the caller frees them */
    size_t size;
    long long content; /* uncompressed bytes of the files read so far */
    bool is_last;
};

/* The terms of a stream whose window holds `pieces` pieces. */
static inline struct stream_terms piece_stream_terms(uint32_t id, long pieces)
{
    return (struct stream_terms){FRAME_FILES, id, pieces * PIECE_BYTES, .least_charge = PIECE_BYTES,
                                 .confirms_all = true};
}

/* Borrows the manifest. Copies `wanted`, which must be valid for it. */
struct packer *packer_create(const struct manifest *manifest, struct bytes wanted);
void packer_free(struct packer *self); /* accepts NULL */

/* Makes the next piece. It reads only a few MiB, so the piece is short if they compress well. */
int packer_next(struct packer *self, struct piece *piece, struct error *err);

/* Compress and decompress a whole buffer. The caller frees the result's `start`, which is NULL if
 * `packed` is invalid. */
struct bytes pack_bytes(struct bytes bytes);
struct bytes unpack_bytes(struct bytes packed);

#endif
