/* The runs that start no rank: --check, --status, and a standing cluster's own commands. */
#ifndef MUSTER_HNP_CORE_COMMAND_H
#define MUSTER_HNP_CORE_COMMAND_H

#include "hnp/core/state.h"

/* Returns whether there is more to do. */
bool command_advance(struct run *run);

#endif
