#include "transport/protocol/shared_bytes.h"

#include <stdlib.h>

#include "util/alloc.h"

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
