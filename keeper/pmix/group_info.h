/* What the members of a new group tell each other. Open MPI 6 sends the number that each gives the
 * communicator. libpmix 4 and 5 carry that in their own data; libpmix 6 leaves it to the host. */
#ifndef MUSTER_KEEPER_PMIX_GROUP_INFO_H
#define MUSTER_KEEPER_PMIX_GROUP_INFO_H

#include <stdio.h>

#include "keeper/pmix/info.h"
#include "transport/protocol/frame.h"

/* Writes the members' lists among `info`, in a form that can be joined with other hosts'. Returns
 * false if a value has a type that holds pointers. */
bool group_info_write(FILE *out, const pmix_info_t *info, size_t count);

/* Adds a list for each member. Returns false if `data` is libpmix's own. */
bool group_info_read(struct bytes data, struct info_list *info);

#endif
