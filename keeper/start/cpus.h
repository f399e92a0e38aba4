/* Makes known to the host's other musters which CPUs a job's ranks are bound to, and which GPUs
 * they have. */
#ifndef MUSTER_KEEPER_START_CPUS_H
#define MUSTER_KEEPER_START_CPUS_H

#include "keeper/run/local_run.h"

/* Returns a descriptor that holds the plan's CPUs and GPUs until it is closed, or -1. If the plan
 * wants the CPUs only `if_free` and another muster has one, the job is unbound instead. */
int cpus_take(struct local_job *job);

#endif
