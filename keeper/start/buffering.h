/* Keeps a rank's stdout from being block-buffered, so that output appears promptly and is not lost
 * in a crash, without preloading a library. An MPI program gets a pseudo-terminal, as under Open
 * MPI. Any other program keeps its pipe, as it may be a tool such as ls or gzip, and gets variables
 * that turn off buffering in the MPI and Python programs that it may start. */
#ifndef MUSTER_KEEPER_START_BUFFERING_H
#define MUSTER_KEEPER_START_BUFFERING_H

#include "keeper/start/program.h"

/* For a prepared program: sets `wants_terminal`, or else the variables. */
void buffering_choose(struct local_program *program, struct local_job *job);

/* Sets the variables that turn off buffering. Safe to repeat. */
void buffering_turn_off(struct local_program *program, struct local_job *job);

#endif
