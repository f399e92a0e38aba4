/* --torch: the variables by which PyTorch and JAX ranks find each other, as torchrun sets them. */
#ifndef MUSTER_HNP_RUN_TORCH_H
#define MUSTER_HNP_RUN_TORCH_H

#include "hnp/run/job.h"

/* Adds the variables to a host's plan. Call visible_gpus_add() on the plan first. */
void torch_add_variables(const struct job *job, int host_index, struct plan_message *plan);

#endif
