/* --top: asks a run's hosts what its ranks are doing, and sets that against the map. */
#ifndef MUSTER_HNP_DEBUG_TOP_H
#define MUSTER_HNP_DEBUG_TOP_H

#include "hnp/run/run.h"

/* The --top command owns it. A zeroed one has not begun. */
struct top {
    struct top_host *hosts; /* by their index */
    int host_count;
    int open_calls;
};

/* Prints the ranks once every host has answered or timed out. Returns true until then. */
bool top_advance(struct top *top, struct request *request);
void top_clear(struct top *top);

#endif
