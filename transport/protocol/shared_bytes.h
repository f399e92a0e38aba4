/* A reference-counted buffer, so that data is relayed, or queued for many hosts, without
 * being copied. A holder may release it on any thread. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_SHARED_BYTES_H
#define MUSTER_TRANSPORT_PROTOCOL_SHARED_BYTES_H

#include <event2/buffer.h>
#include <stdatomic.h>
#include <stddef.h>

#include "transport/protocol/frame.h"

struct shared_bytes {
    char *start;
    size_t size;
    atomic_int holders;
};

/* Takes ownership of `start`, which is from malloc(). The caller gets the first reference. */
struct shared_bytes *shared_bytes_take(char *start, size_t size);
struct shared_bytes *shared_bytes_hold(struct shared_bytes *shared);
void shared_bytes_release(struct shared_bytes *shared); /* accepts NULL */

/* Appends `data`: by reference if it has an owner, and else as a copy. */
void shared_bytes_append(struct evbuffer *buffer, struct bytes data, struct shared_bytes *owner);

#endif
