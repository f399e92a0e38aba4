/* Keeps a rank's output live, and its last words safe, without loading anything into it. An MPI
 * program gets a terminal, as under Open MPI. Any other keeps its pipe, as it may as well be ls or
 * gzip, and gets variables for the MPI and Python programs that it may start. */
#ifndef MUSTER_KEEPER_START_BUFFERING_H
#define MUSTER_KEEPER_START_BUFFERING_H

#include "keeper/start/program.h"

/* For a prepared program: sets `wants_terminal`, or else the variables. */
void buffering_choose(struct local_program *program, struct local_job *job);

/* Sets the variables. Safe to repeat. */
void buffering_turn_off(struct local_program *program, struct local_job *job);

#endif
