/* Sets the plan's network variables for a program. It leaves out each one that the user has set,
 * either in the environment or in a configuration file on this host. */
#ifndef MUSTER_KEEPER_NETWORK_SETTINGS_H
#define MUSTER_KEEPER_NETWORK_SETTINGS_H

#include "keeper/start/program.h"

/* Under --network ssh this also preloads shims/tunnel.c into the program, and fails if it
 * cannot. */
int network_settings_apply(struct local_job *job, struct local_program *program, struct error *err);

/* Whether the run's environment or Open MPI's files on this host select network interfaces. */
bool network_is_chosen_by_user(const struct local_run *run);

#endif
