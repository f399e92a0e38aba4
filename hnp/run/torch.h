/* --torch: the variables by which PyTorch and JAX ranks meet, as torchrun would give them. */
#ifndef MUSTER_HNP_RUN_TORCH_H
#define MUSTER_HNP_RUN_TORCH_H

#include "hnp/run/job.h"

/* Adds them all to a host's plan, which must have its GPUs by now. */
void torch_add_variables(const struct job *job, int host_index, struct plan_message *plan);

#endif
