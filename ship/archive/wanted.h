/* How a host says which files of a list it wants, and what it already has of them.
 *
 * That is a bitmap with a bit for each entry. If the host has another version of some of those
 * files, their bases, a second bitmap follows with a bit for each such file. Then come a sum for
 * each block of each, in the list's order. Blocks are compared at the same offset only, which finds
 * what has changed in place or was appended. */
#ifndef MUSTER_SHIP_ARCHIVE_WANTED_H
#define MUSTER_SHIP_ARCHIVE_WANTED_H

#include "ship/archive/manifest.h"

enum {
    LARGEST_BLOCK = 128 << 10,

    /* In a stream of files, the content of an entry with FILE_IS_DELTA has one of these bytes for
     * each block. The block itself follows only the second. */
    BLOCK_KEPT = '=',
    BLOCK_SENT = '+',

    /* A host closes the stream with this status if a base was spoiled. It is then asked again. */
    STREAM_FELL_SHORT = 2,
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

/* Where a host has its bases. */
struct bases {
    struct table paths;   /* by those of the entries */
    struct table spoiled; /* the paths of entries that came out wrong, as their bases had changed */
    int root;             /* the folder that they are seen from; none unless positive */
};

long block_size(long long file_size);        /* a power of two */
size_t block_sums_size(long long file_size); /* of all the file's, in bytes */

/* Whether `wanted` has the size that its bitmaps call for. */
bool wanted_is_valid(struct bytes wanted, const struct manifest *manifest);

#endif
