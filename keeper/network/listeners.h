/* Finds where a rank listens for TCP connections from other hosts. */
#ifndef MUSTER_KEEPER_NETWORK_LISTENERS_H
#define MUSTER_KEEPER_NETWORK_LISTENERS_H

#include "keeper/run/local_run.h"

/* Answers MSG_LISTENERS for the first of the keeper's processes that has any. */
void listeners_answer(const struct local_run *run, int id);

#endif
