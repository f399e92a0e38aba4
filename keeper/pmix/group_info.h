/* Serializes the data that the members of a new PMIx group exchange; Open MPI 6 sends each member's
 * id for the communicator. libpmix 4 and 5 carry this data themselves, but 6 leaves it to
 * muster. */
#ifndef MUSTER_KEEPER_PMIX_GROUP_INFO_H
#define MUSTER_KEEPER_PMIX_GROUP_INFO_H

#include <stdio.h>

#include "keeper/pmix/info.h"
#include "transport/protocol/frame.h"

/* Writes each member's PMIX_GROUP_INFO list that is in `info`. The output of several hosts can be
 * concatenated. Returns false if a value has a type that holds pointers. */
bool group_info_write(FILE *out, const pmix_info_t *info, size_t count);

/* Adds a PMIX_GROUP_INFO list for each member in `data`. Returns false if `data` is not the output
 * of group_info_write(), but data that libpmix packed itself. */
bool group_info_read(struct bytes data, struct info_list *info);

#endif
