/* Finds the process that does a rank's work, which may be some way below a wrapper script. */
#ifndef MUSTER_KEEPER_DEBUG_PROGRAMS_H
#define MUSTER_KEEPER_DEBUG_PROGRAMS_H

#include "keeper/os/processes.h"

/* `below` is from processes_below(). */
pid_t program_of_rank(pid_t rank, const struct process *below, int count);

#endif
