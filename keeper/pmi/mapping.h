/* PMI_process_mapping: how MPICH and its derivatives learn which ranks share a host. */
#ifndef MUSTER_KEEPER_PMI_MAPPING_H
#define MUSTER_KEEPER_PMI_MAPPING_H

#include "util/ranges.h"

/* From a job's layout, which numbers hosts by their lowest ranks, as clients need. The caller frees
 * it. NULL if it would be so long as to crash a client; the ranks then compare host names. */
char *pmi_mapping(const struct ints *layout, int size);

#endif
