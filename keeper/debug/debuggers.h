/* Runs gdb on ranks for --debug, with its terminal relayed over a stream. Also resumes a held rank
 * (one left stopped at exec) once any debugger has attached to it. */
#ifndef MUSTER_KEEPER_DEBUG_DEBUGGERS_H
#define MUSTER_KEEPER_DEBUG_DEBUGGERS_H

#include "keeper/run/local_run.h"

/* Starts polling the run's held ranks for a tracer. Borrows `run`. */
struct debuggers *debuggers_create(struct local_run *run);

void debuggers_open(struct debuggers *all, const struct packet *open); /* starts gdb for a stream */
void debuggers_reap(struct debuggers *debuggers, pid_t pid, int status); /* of any child */

/* Kills the debuggers of a job, or of all jobs for 0. While a rank is traced, its exit is reported
 * to the debugger and not to the keeper. */
void debuggers_kill(struct debuggers *debuggers, int job);
void debuggers_free(struct debuggers *debuggers); /* accepts NULL */

#endif
