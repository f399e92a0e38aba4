/* Which jobs on this host may learn that they share it.
 *
 * Open MPI takes another job's ranks for neighbours only if it meets them in a connect, and finds
 * them among that job's PMIX_LOCAL_PEERS. Those that it meets in MPI_Intercomm_create are remote,
 * and it does not ask. Ranks that disagree on who shares a host choose different collectives, and
 * hang. So the jobs here form groups, and a rank is told only of its own group. A spawned job joins
 * its parents' group if every living rank of that group takes part in the spawn. */
#ifndef MUSTER_KEEPER_PMIX_NEIGHBOURS_H
#define MUSTER_KEEPER_PMIX_NEIGHBOURS_H

#include "keeper/run/local_run.h"

struct neighbours {
    const struct local_run *run;
    struct table groups; /* by name, for jobs that Open MPI spawned: an int that the table owns */
};

/* Both may be given any job. */
void neighbours_add(struct neighbours *self, const struct local_job *job);
void neighbours_remove(struct neighbours *self, const struct local_job *job);
void neighbours_clear(struct neighbours *self);

/* False while no job here was spawned by Open MPI: any rank may then be told of any other. */
bool neighbours_are_grouped(const struct neighbours *self);

/* Notes a connect, and returns whether its members on this host are all of one group. */
bool neighbours_connect(struct neighbours *self, const struct member *members, int count);

#endif
