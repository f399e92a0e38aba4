/* The variables that say which of a host's GPUs a process may use: those that the plan gives a
 * rank, and when those of the host where muster was started must not reach it. */
#ifndef MUSTER_KEEPER_RUN_GPU_VARIABLES_H
#define MUSTER_KEEPER_RUN_GPU_VARIABLES_H

#include "transport/protocol/message.h"
#include "util/strv.h"

/* Puts back in `env` this host's `own` value, or none, wherever the `sent` one does not hold. */
void gpu_variables_restore(struct strv *env, const struct strv *own, const struct strv *sent,
                           bool is_local);

/* What all the ranks of a plan with GPUs get. Each rank's own variables are in the plan. */
void gpu_variables_add_job(struct strv *env, const struct plan_message *plan);

#endif
