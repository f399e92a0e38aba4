/* Decides which jobs on this host may be told that they share it.
 *
 * Open MPI treats another job's ranks as local only if it meets them in a PMIx_Connect and finds
 * them among that job's PMIX_LOCAL_PEERS. It treats those that it meets in MPI_Intercomm_create as
 * remote, without asking. Ranks that disagree on who shares a host choose different collective
 * algorithms, and hang. So the jobs here form groups, and a rank is told the local peers only of
 * jobs in its own group. A spawned job joins its parents' group if every living rank of that group
 * takes part in the spawn. */
#ifndef MUSTER_KEEPER_PMIX_NEIGHBOURS_H
#define MUSTER_KEEPER_PMIX_NEIGHBOURS_H

#include "keeper/run/local_run.h"

struct neighbours {
    const struct local_run *run;
    struct table groups; /* the name of each job that Open MPI spawned, to an owned int */
};

/* Both ignore a job that Open MPI did not spawn. */
void neighbours_add(struct neighbours *self, const struct local_job *job);
void neighbours_remove(struct neighbours *self, const struct local_job *job);
void neighbours_clear(struct neighbours *self);

/* False while no job here was spawned by Open MPI: any rank may then be told of any other. */
bool neighbours_are_grouped(const struct neighbours *self);

/* Notes a connect, and returns whether its members on this host are all of one group. */
bool neighbours_connect(struct neighbours *self, const struct member *members, int count);

#endif
