#include "transport/protocol/shared_bytes.h"

#include <stdlib.h>

#include "util/alloc.h"
#include "util/os/events.h"

struct shared_bytes *shared_bytes_take(char *start, size_t size)
{
    return xmemdup(&(struct shared_bytes){start, size, .holders = 1}, sizeof(struct shared_bytes));
}

struct shared_bytes *shared_bytes_hold(struct shared_bytes *shared)
{
    shared->holders++;
    return shared;
}

void shared_bytes_release(struct shared_bytes *shared)
{
    if (shared == NULL || --shared->holders > 0)
        return;
    free(shared->start);
    free(shared);
}

static void release_reference(const void *start, size_t size, void *shared)
{
    (void)start, (void)size;
    shared_bytes_release(shared);
}

void shared_bytes_append(struct evbuffer *buffer, struct bytes data, struct shared_bytes *owner)
{
    if (owner == NULL)
        buffer_add(buffer, data.start, data.size);
    else if (evbuffer_add_reference(buffer, data.start, data.size, release_reference,
                                    shared_bytes_hold(owner)) < 0)
        out_of_memory();
}
