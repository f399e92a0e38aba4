/* PMI_process_mapping: how MPICH and its derivatives learn which ranks share a host. */
#ifndef MUSTER_KEEPER_PMI_MAPPING_H
#define MUSTER_KEEPER_PMI_MAPPING_H

#include "util/ranges.h"

/* From a layout (transport/protocol/layout.h). The caller frees it. NULL if it would be so long as
 * to crash a client; without one, the ranks compare host names instead. */
char *pmi_mapping(const struct ints *layout, int size);

#endif
