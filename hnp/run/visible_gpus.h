/* Decides which of a host's GPUs each rank sees, and in what order. */
#ifndef MUSTER_HNP_RUN_VISIBLE_GPUS_H
#define MUSTER_HNP_RUN_VISIBLE_GPUS_H

#include "cli/run_spec.h"
#include "transport/protocol/message.h"

/* Adds the host's GPUs to the plan. Each rank with GPUs gets the vendor's variable, such as
 * CUDA_VISIBLE_DEVICES, and MUSTER_GPUS, the indexes of its own GPUs in that list. */
void visible_gpus_add(struct plan_message *plan, const struct devices *devices,
                      const struct run_spec *spec);

#endif
