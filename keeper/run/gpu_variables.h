/* The variables that say which of a host's GPUs a process may use, and when those of the host where
 * muster was started must not reach a rank. */
#ifndef MUSTER_KEEPER_RUN_GPU_VARIABLES_H
#define MUSTER_KEEPER_RUN_GPU_VARIABLES_H

#include "util/strv.h"

/* Puts back in `env` this host's `own` value, or none, wherever the `sent` one does not hold. */
void gpu_variables_restore(struct strv *env, const struct strv *own, const struct strv *sent,
                           bool is_local);

#endif
