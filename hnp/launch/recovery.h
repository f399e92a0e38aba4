/* --fetch, and --cancel of a run whose HNP is gone. Either is a run with the old one's name and no
 * job. It logs in to the hosts that the record lists, where its keepers find what the old ones
 * left. */
#ifndef MUSTER_HNP_LAUNCH_RECOVERY_H
#define MUSTER_HNP_LAUNCH_RECOVERY_H

#include "hnp/run/run.h"

bool recovery_advance(struct run *run); /* returns whether there is more to do */

#endif
