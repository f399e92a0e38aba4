/* Gives a program the plan's network variables, but for those that the user has a say in: by a
 * variable, or in one of this host's settings files, which a variable would override. */
#ifndef MUSTER_KEEPER_NETWORK_SETTINGS_H
#define MUSTER_KEEPER_NETWORK_SETTINGS_H

#include "keeper/start/program.h"

/* Under --network ssh it also has the program preload shims/tunnel.c, and fails if it cannot. */
int network_settings_apply(struct local_job *job, struct local_program *program, struct error *err);

/* Whether the user chooses interfaces for all the run's ranks here. */
bool network_is_chosen_by_user(const struct local_run *run);

#endif
