/* Which host each rank of a job is on, in a form whose size follows the pattern, not the job.
 *
 * A layout is a list of blocks of four numbers: first host, host count, ranks each, laps. A block
 * gives `ranks each` consecutive ranks to each of its hosts in turn, `laps` times over.
 * The caller frees what these functions fill in or return. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_LAYOUT_H
#define MUSTER_TRANSPORT_PROTOCOL_LAYOUT_H

#include "util/ranges.h"

enum {
    LAYOUT_FIRST,
    LAYOUT_HOSTS,
    LAYOUT_EACH,
    LAYOUT_LAPS,
    LAYOUT_BLOCK
};

void layout_encode(const int *host_of_rank, int size, struct ints *layout);

/* Returns the host of each rank, or NULL unless the layout places `size` ranks on known hosts. */
int *layout_expand(const struct ints *layout, int size, int host_count);

#endif
