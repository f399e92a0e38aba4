/* Detects strays, and aborts their job. A stray is a process that calls MPI_Init after a wrapper
 * has cleared its PMI and PMIx variables, so that it runs as a singleton and never contacts the
 * keeper.
 *
 * The keeper scans the processes of ranks that have not connected. Every MPI_Init reads
 * /sys/devices/system/cpu, so a dnotify signal for that directory tells when to scan. */
#ifndef MUSTER_KEEPER_START_STRAYS_H
#define MUSTER_KEEPER_START_STRAYS_H

#include "keeper/start/program.h"

/* Call this before the program's ranks start. Does nothing unless the program may be a wrapper.
 * Creates `*watch` if it is NULL. */
struct stray_watch;
void strays_watch(struct stray_watch **watch, struct local_job *job, struct local_program *program);

/* Call this before killing a job, or all jobs for 0. Stops the strays, and deletes their files in
 * /dev/shm. */
void strays_halt(const struct stray_watch *self, int job); /* accepts NULL */
void strays_free(struct stray_watch *self);                /* accepts NULL */

#endif
