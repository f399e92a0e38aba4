/* Decides which of a host's GPUs a run may use, which each rank sees, and in what order. */
#ifndef MUSTER_HNP_RUN_VISIBLE_GPUS_H
#define MUSTER_HNP_RUN_VISIBLE_GPUS_H

#include "cli/run_spec.h"
#include "hnp/hosts/host.h"
#include "mapper/steps/map.h"

/* Fills `devices` with the host's, less those that the run's variables hide. */
void visible_gpus_find(struct devices *devices, const struct host *host,
                       const struct run_spec *spec);

/* Adds the GPUs of one of the map's hosts to its plan. Each rank with GPUs gets the vendor's
 * variable, such as CUDA_VISIBLE_DEVICES, and MUSTER_GPUS, the indexes of its own GPUs in that. */
void visible_gpus_add(struct plan_message *plan, const struct map *map, int host_index,
                      bool is_torch);

#endif
