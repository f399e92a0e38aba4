/* Ends a job in which a wrapper has cleared the variables of a process that then calls MPI_Init.
 * It would be rank 0 of a world of its own, and never talk to us.
 *
 * So the keeper looks at the processes of ranks that have not connected. Every MPI_Init reads the
 * host's list of CPUs, and the kernel signals that, which is when to look. */
#ifndef MUSTER_KEEPER_START_STRAYS_H
#define MUSTER_KEEPER_START_STRAYS_H

#include "keeper/start/program.h"

/* Before the program's ranks start. Creates `*watch` for the first that may be a wrapper. */
struct stray_watch;
void strays_watch(struct stray_watch **watch, struct local_job *job, struct local_program *program);

/* Before a job is killed, or all for 0: halts its strays, so that they leave no shared memory. */
void strays_halt(const struct stray_watch *self, int job); /* accepts NULL */
void strays_free(struct stray_watch *self);                /* accepts NULL */

#endif
