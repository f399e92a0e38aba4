/* Moves a run's jobs through their phases: hosts, room, map, plans, end. A first job and a spawned
 * one take this one path. */
#ifndef MUSTER_HNP_LAUNCH_ADVANCE_H
#define MUSTER_HNP_LAUNCH_ADVANCE_H

#include "hnp/exchange/exchange.h"

/* Returns whether any job is left. Runs advance in the order they came, and one that waits for room
 * closes the queue to later ones. */
bool advance_jobs(struct run *run, struct exchange *exchange, bool *queue_is_open);

/* Brings home the results of keepers that are ending, also when no job is left. */
void advance_collection(struct run *run);

#endif
