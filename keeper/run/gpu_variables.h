/* Handles the variables, such as CUDA_VISIBLE_DEVICES, that select which GPUs a process may use. */
#ifndef MUSTER_KEEPER_RUN_GPU_VARIABLES_H
#define MUSTER_KEEPER_RUN_GPU_VARIABLES_H

#include "transport/protocol/message.h"
#include "util/strv.h"

/* Undoes in `env` the values `sent` from the head that do not apply here. A value in `own`, this
 * host's login environment, always wins. Otherwise, unless `is_local`, a sent value is unset if it
 * names GPUs by UUID or comes from a Slurm allocation. */
void gpu_variables_restore(struct strv *env, const struct strv *own, const struct strv *sent,
                           bool is_local);

/* Sets the variables common to all ranks of a plan with GPUs. Each rank's own are in the plan. */
void gpu_variables_add_job(struct strv *env, const struct plan_message *plan);

#endif
