/* A reference-counted buffer, so that data for many hosts is queued on all their wires without
 * being copied. It is not thread-safe. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_SHARED_BYTES_H
#define MUSTER_TRANSPORT_PROTOCOL_SHARED_BYTES_H

#include <stddef.h>

struct shared_bytes {
    char *start;
    size_t size;
    int holders;
};

/* Takes ownership of `start`, which is from malloc(). The caller gets the first reference. */
struct shared_bytes *shared_bytes_take(char *start, size_t size);
struct shared_bytes *shared_bytes_hold(struct shared_bytes *shared);
void shared_bytes_release(struct shared_bytes *shared); /* accepts NULL */

#endif
