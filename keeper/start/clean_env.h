/* `env -i PROGRAM` would make each rank of an MPI program a world of its own. So the keeper clears
 * the variables in env's place, and spares MPI's. keeper/start/strays.h is for other wrappers. */
#ifndef MUSTER_KEEPER_START_CLEAN_ENV_H
#define MUSTER_KEEPER_START_CLEAN_ENV_H

#include "keeper/start/program.h"

/* For a program that has all of its variables. Leaves any other command as it is. */
void clean_env_apply(struct local_program *program, const struct local_job *job);

#endif
