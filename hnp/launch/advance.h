/* Moves a run's jobs through the phases of enum job_phase, and frees them at the end. First jobs
 * and spawned jobs take the same path. */
#ifndef MUSTER_HNP_LAUNCH_ADVANCE_H
#define MUSTER_HNP_LAUNCH_ADVANCE_H

#include "hnp/exchange/exchange.h"

/* Returns whether the run goes on. Call it for the runs oldest first: one that waits for free slots
 * clears `*queue_is_open`, which keeps later first jobs from being mapped. */
bool advance_jobs(struct run *run, struct exchange *exchange, bool *queue_is_open);

/* Brings the ranks' files home. Call it even when no job is left. Returns whether the run's keepers
 * have ended, and all is stored. */
bool advance_collection(struct run *run);

#endif
