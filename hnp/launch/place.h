/* Decides whether a job is mapped now, waits for room, or is refused. */
#ifndef MUSTER_HNP_LAUNCH_PLACE_H
#define MUSTER_HNP_LAUNCH_PLACE_H

#include "hnp/run/job.h"

/* Returns true once the job has its map. Otherwise it waits, or has been refused. */
bool place_job(struct job *job, bool *queue_is_open);

#endif
