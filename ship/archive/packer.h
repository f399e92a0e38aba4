/* Compresses a manifest's files into one zstd stream, returned in pieces of up to PIECE_BYTES. The
 * stream holds each encoded entry, followed by the file's content. */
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
    long long content; /* uncompressed bytes of the files read so far */
    bool is_last;
};

/* Bitmaps of a manifest's entries. */
static inline size_t bitmap_size(int count)
{
    return (size_t)count / 8 + 1;
}

static inline bool bitmap_has(const char *bits, int index)
{
    return bits[index / 8] >> index % 8 & 1;
}

static inline void bitmap_add(char *bits, int index)
{
    bits[index / 8] = (char)(bits[index / 8] | 1 << index % 8);
}

/* The terms of a stream whose window holds `pieces` pieces. */
static inline struct stream_terms piece_stream_terms(uint32_t id, long pieces)
{
    return (struct stream_terms){FRAME_FILES, id, pieces * PIECE_BYTES, .least_charge = PIECE_BYTES,
                                 .confirms_all = true};
}

/* Borrows the manifest. `wanted` has a bit for each entry, set for those to pack; it is copied. */
struct packer *packer_create(const struct manifest *manifest, const char *wanted);
void packer_free(struct packer *self); /* accepts NULL */

/* Makes the next piece. It reads only a few MiB, so the piece is short if they compress well. */
int packer_next(struct packer *self, struct piece *piece, struct error *err);

/* Compress and decompress a whole buffer. The caller frees the result's `start`, which is NULL if
 * `packed` is invalid. */
struct bytes pack_bytes(struct bytes bytes);
struct bytes unpack_bytes(struct bytes packed);

#endif
