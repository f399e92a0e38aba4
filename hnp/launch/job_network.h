/* The steps of a job that concern its ranks' network: the search for one before the plans go out
 * (hnp/network/search.h), and the end of a run whose ranks have none. */
#ifndef MUSTER_HNP_LAUNCH_JOB_NETWORK_H
#define MUSTER_HNP_LAUNCH_JOB_NETWORK_H

#include "hnp/run/job.h"

void job_network_look_ahead(struct job *job); /* call in each turn while its hosts log in */

/* The first needs a map. Call the second, once the keepers are open, until it returns true. Both
 * may refuse the job. */
void job_network_begin(struct job *job);
bool job_network_await(struct job *job);

/* Call when a rank starts MPI. `unserved` is as in struct rank_message. */
void job_network_note_need(struct job *job, int rank, const char *unserved);

void job_network_watch(struct run *run); /* call in each turn, after its jobs have advanced */

#endif
