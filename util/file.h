/* Reads and writes files that are small enough to hold. A failure leaves its cause in errno. */
#ifndef MUSTER_UTIL_FILE_H
#define MUSTER_UTIL_FILE_H

#include <stddef.h>

#include "util/strv.h"

/* Returns up to `limit` bytes plus a NUL, for the caller to free; or NULL. `size` is optional. */
char *file_read(const char *path, size_t limit, size_t *size);

/* Like file_read(), but returns "" on failure, and for anything but a regular file. */
char *file_read_start(const char *path, size_t limit);

/* A file of /proc or /sys without its last newline; "" if it cannot be read. */
struct kernel_text {
    char text[4096];
};
struct kernel_text file_read_kernel(const char *path_format, ...)
    __attribute__((format(printf, 1, 2)));

/* Splits the file at each `separator`, and adds the pieces. False if it cannot be opened. */
bool file_read_pieces(struct strv *pieces, char separator, const char *path_format, ...)
    __attribute__((format(printf, 3, 4)));

/* Maps the file, for the caller to munmap(). NULL and size 0 on failure, or if it is empty. */
char *file_map(const char *path, size_t *size);

/* Gives `path` this content and mode in one step, and waits until that is on the disk. */
bool file_replace(const char *path, const void *bytes, size_t size, unsigned mode);

#endif
