/* Data that goes to many hosts, and is queued on all their wires without a copy. For one thread. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_SHARED_BYTES_H
#define MUSTER_TRANSPORT_PROTOCOL_SHARED_BYTES_H

#include <stddef.h>

struct shared_bytes {
    char *start;
    size_t size;
    int holders;
};

struct shared_bytes *shared_bytes_take(char *start,
                                       size_t size); /* the caller is its first holder */
struct shared_bytes *shared_bytes_hold(struct shared_bytes *shared);
void shared_bytes_release(struct shared_bytes *shared); /* accepts NULL */

#endif
