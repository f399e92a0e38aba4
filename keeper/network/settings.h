/* Sets the plan's network variables for a program. It leaves out each one that the user has set,
 * either in the environment or in a configuration file on this host. */
#ifndef MUSTER_KEEPER_NETWORK_SETTINGS_H
#define MUSTER_KEEPER_NETWORK_SETTINGS_H

#include "keeper/start/program.h"

/* If the plan has a tunnel, this also preloads shims/tunnel.c into the program. */
int network_settings_apply(struct local_job *job, struct local_program *program, struct error *err);

#endif
