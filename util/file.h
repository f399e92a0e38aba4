/* Reads files that are small enough to hold. A failure leaves its cause in errno. */
#ifndef MUSTER_UTIL_FILE_H
#define MUSTER_UTIL_FILE_H

#include <stddef.h>

#include "util/strv.h"

/* Up to `limit` bytes with a NUL after them, for the caller to free; or NULL. `size` may be NULL.
 */
char *file_read(const char *path, size_t limit, size_t *size);

/* Likewise, but "" for whatever cannot be read, or is no regular file and so might block. */
char *file_read_start(const char *path, size_t limit);

/* A file of /proc or /sys without its last newline; "" if it cannot be read. */
struct kernel_text {
    char text[4096];
};
struct kernel_text file_read_kernel(const char *path_format, ...)
    __attribute__((format(printf, 1, 2)));

/* Adds each piece of the file that ends in `separator`, without that. */
bool file_read_pieces(struct strv *pieces, char separator, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* All of the file, for the caller to munmap(); NULL, and the size 0, for an empty one too. */
char *file_map(const char *path, size_t *size);

#endif
