/* SHA-256 in hexadecimal, by which a file's content is identified. */
#ifndef MUSTER_SHIP_ARCHIVE_DIGEST_H
#define MUSTER_SHIP_ARCHIVE_DIGEST_H

#include <stdbool.h>
#include <stddef.h>

struct digest {
    char text[65];
};

/* The start of one, to tell whether two hosts have the same part of a file or a list. */
struct short_digest {
    unsigned char bytes[8];
};

struct digest digest_of(const void *bytes, size_t size);
struct short_digest short_digest_of(const void *bytes, size_t size);

/* Of the file's first `size` bytes; empty if they cannot be read. */
struct digest digest_of_file(int fd, long long size);

struct digester *digester_begin(void);
void digester_add(struct digester *self, const void *bytes, size_t size);
struct digest digester_end(struct digester *self);        /* and frees it */
struct digest digester_peek(const struct digester *self); /* of what it has had so far */

/* Adds so many bytes from the start of the file. False if they cannot be read. */
bool digester_add_file(struct digester *self, int fd, long long size);

#endif
