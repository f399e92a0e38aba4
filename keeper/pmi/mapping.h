/* PMI_process_mapping: how MPICH and its derivatives learn which ranks share a host. */
#ifndef MUSTER_KEEPER_PMI_MAPPING_H
#define MUSTER_KEEPER_PMI_MAPPING_H

#include "util/ranges.h"

/* Returns the key's value, which the caller frees. `layout` must number the hosts in the order of
 * their lowest ranks, as clients require. Returns NULL if the value would be long enough to crash a
 * client; the ranks then compare host names instead. */
char *pmi_mapping(const struct ints *layout, int size);

#endif
