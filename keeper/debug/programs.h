/* Finds the process that does a rank's work, which may be some way below a wrapper script. */
#ifndef MUSTER_KEEPER_DEBUG_PROGRAMS_H
#define MUSTER_KEEPER_DEBUG_PROGRAMS_H

#include "keeper/os/processes.h"

/* Prefers the nearest process that has MPI loaded, and otherwise descends through shells and other
 * waiting parents. `below` and `count` come from processes_below(). */
pid_t program_of_rank(pid_t rank, const struct process *below, int count);

#endif
