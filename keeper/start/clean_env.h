/* `env -i PROGRAM` would remove the PMI and PMIx variables, so each rank of an MPI program would
 * run as a singleton. The keeper therefore drops the -i and clears the environment itself, keeping
 * the variables that MPI needs. strays.h deals with other wrappers. */
#ifndef MUSTER_KEEPER_START_CLEAN_ENV_H
#define MUSTER_KEEPER_START_CLEAN_ENV_H

#include "keeper/start/program.h"

/* Call this once the program's environment is complete. Leaves any other command as it is. */
void clean_env_apply(struct local_program *program, const struct local_job *job);

#endif
