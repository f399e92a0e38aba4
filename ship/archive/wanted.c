#include "ship/archive/wanted.h"

enum {
    SMALLEST_BLOCK = 8 << 10
};

/* Near the square root, a few changed blocks and the sums of all cost about the same. */
long block_size(long long file_size)
{
    long size = SMALLEST_BLOCK;

    while (size < LARGEST_BLOCK && (long long)size * size < file_size)
        size *= 2;
    return size;
}

size_t block_sums_size(long long file_size)
{
    long size = block_size(file_size);

    return (size_t)((file_size + size - 1) / size) * sizeof(struct short_digest);
}

bool wanted_is_valid(struct bytes wanted, const struct manifest *manifest)
{
    size_t bits = bitmap_size(manifest->count), size = 2 * bits;

    if (wanted.size < size)
        return wanted.size == bits;
    for (int i = 0; i < manifest->count; i++)
        if (bitmap_has(wanted.start + bits, i))
            size += block_sums_size(manifest->entries[i].size);
    return wanted.size == size;
}
