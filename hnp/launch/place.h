/* Decides whether a job is mapped now, waits for room, or is refused. */
#ifndef MUSTER_HNP_LAUNCH_PLACE_H
#define MUSTER_HNP_LAUNCH_PLACE_H

#include "hnp/run/job.h"

/* Returns true once the job has its map. Otherwise it waits, or has been refused. */
bool place_job(struct job *job, bool *queue_is_open);

/* Whether the hosts have told of their GPUs, if the job wants any. Asks them if not. */
bool place_knows_devices(const struct job *job);

/* How many ranks the run's next attempt would get on the hosts that answer now; 0 if too few do. */
int place_forecast_restart(struct run *run);

#endif
