/* Watches a run's hosts while its job runs, for what calls for another attempt: a change of the
 * size that -n MIN:MAX would get, or a silent host that the job can do without. */
#ifndef MUSTER_HNP_LAUNCH_RESIZE_H
#define MUSTER_HNP_LAUNCH_RESIZE_H

#include "hnp/run/job.h"

/* Kills the ranks, with the grace, once the hosts have changed and then stayed as they are. */
void resize_watch(struct run *run);

/* Whether to give up the run's hosts that are overdue (host_is_overdue()), because the job can
 * start again without them. Otherwise --reconnect goes on waiting for them. */
bool resize_spares_overdue(struct run *run);
bool resize_is_held_up_by(const struct run *run, const struct keeper_ref *keeper);

#endif
