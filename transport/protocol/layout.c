#include "transport/protocol/layout.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/limits.h"

/* How many of the `left` ranks from `hosts` on share its host. */
static int run_length(const int *hosts, int left)
{
    int length = 1;

    while (length < left && hosts[length] == hosts[0])
        length++;
    return length;
}

void layout_encode(const int *host_of_rank, int size, struct ints *layout)
{
    *layout = (struct ints){0};
    for (int rank = 0; rank < size;) {
        const int *at = host_of_rank + rank;
        int left = size - rank, each = run_length(at, left), hosts = 1, laps = 1;

        while (hosts * each < left && at[hosts * each] == at[0] + hosts &&
               run_length(at + hosts * each, left - hosts * each) == each)
            hosts++;
        int lap = hosts * each;
        while ((laps + 1) * lap <= left && !memcmp(at, at + laps * lap, (size_t)lap * sizeof *at))
            laps++;
        int block[LAYOUT_BLOCK] = {at[0], hosts, each, laps};
        for (int i = 0; i < LAYOUT_BLOCK; i++)
            *APPEND(layout->items, layout->count) = block[i];
        rank += laps * lap;
    }
}

/* The block's rank count, or -1 if it is malformed or holds more than `room`. */
static int block_size(const int *block, int room, int host_count)
{
    long long size = 1;

    for (int i = LAYOUT_HOSTS; i < LAYOUT_BLOCK; i++) {
        size *= block[i];
        if (size < 1 || size > room)
            return -1;
    }
    if (block[LAYOUT_FIRST] < 0 || block[LAYOUT_FIRST] > host_count - block[LAYOUT_HOSTS])
        return -1;
    return (int)size;
}

int *layout_expand(const struct ints *layout, int size, int host_count)
{
    if (size < 1 || size > LIMIT_RANKS || layout->count % LAYOUT_BLOCK)
        return NULL;
    int *hosts = xcalloc((size_t)size, sizeof *hosts), rank = 0;
    for (int at = 0; at < layout->count && rank >= 0; at += LAYOUT_BLOCK) {
        const int *block = layout->items + at;
        int count = block_size(block, size - rank, host_count);

        for (int i = 0; i < count; i++)
            hosts[rank + i] = block[LAYOUT_FIRST] + i / block[LAYOUT_EACH] % block[LAYOUT_HOSTS];
        rank = count < 0 ? -1 : rank + count;
    }
    if (rank == size)
        return hosts;
    free(hosts);
    return NULL;
}
