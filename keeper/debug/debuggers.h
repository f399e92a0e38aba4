/* Runs gdb on a rank for --debug, and lets a held rank go once any debugger has it. */
#ifndef MUSTER_KEEPER_DEBUG_DEBUGGERS_H
#define MUSTER_KEEPER_DEBUG_DEBUGGERS_H

#include "keeper/run/local_run.h"

/* From now on it watches the ranks that are held. */
struct debuggers *debuggers_create(struct local_run *run);

void debuggers_open(struct debuggers *all, const struct packet *open);   /* a terminal stream */
void debuggers_reap(struct debuggers *debuggers, pid_t pid, int status); /* of any child */

/* Those of a job, or with 0 all. A traced rank's death would reach only its debugger. */
void debuggers_kill(struct debuggers *debuggers, int job);
void debuggers_free(struct debuggers *debuggers); /* accepts NULL */

#endif
