/* Decides which of a host's GPUs each rank sees, and in what order. */
#ifndef MUSTER_HNP_RUN_VISIBLE_GPUS_H
#define MUSTER_HNP_RUN_VISIBLE_GPUS_H

#include "cli/run_spec.h"
#include "transport/protocol/message.h"

/* Adds the host's GPUs to the plan. Each rank that has some gets its vendor's variable, and
 * MUSTER_GPUS, which numbers its own among those that it sees. */
void visible_gpus_add(struct plan_message *plan, const struct devices *devices,
                      const struct run_spec *spec);

#endif
