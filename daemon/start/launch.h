/* Carries out a job's plan. Ranks start a few at a time, so that the keeper's loop stays live.
 * The job holds its launch until the last rank has started, or never will. */
#ifndef MUSTER_DAEMON_START_LAUNCH_H
#define MUSTER_DAEMON_START_LAUNCH_H

#include "daemon/job.h"

void launch_begin(struct local_job *job);
void launch_resume(struct launch *launch); /* after the keeper's pause */

/* Reports the ranks not yet started as killed. */
void launch_cancel(struct launch *launch);

/* Says how many descriptors the keeper needs for its ranks, and how to allow them. */
void launch_explain_descriptors(const struct keeper *keeper, struct error *err);
rlim_t launch_descriptors_needed(const struct keeper *keeper);

#endif
