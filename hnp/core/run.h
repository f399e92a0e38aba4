/* The life of a run: one client's request, from its submission to its exit status. */
#ifndef MUSTER_HNP_CORE_RUN_H
#define MUSTER_HNP_CORE_RUN_H

#include "hnp/core/state.h"

/* Runs advance in the order they came. One that waits for room closes the queue to later ones. */
void run_advance(struct run *run, bool *queue_is_open);

/* The run's keeper on the node is gone, or cannot be reached, and its ranks with it. */
void run_host_lost(struct run *run, struct node *node, const char *why);

/* Tells the client the status, and frees the run. */
void run_finish(struct run *run);

#endif
