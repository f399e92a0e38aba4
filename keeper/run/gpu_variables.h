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

/* For a program with GPUs: unsets what would choose again among those that a rank is shown. */
void gpu_variables_clear(struct strv *env, enum gpu_vendor vendor);

#endif
