/* Finds where a rank listens for TCP connections from other hosts. */
#ifndef MUSTER_KEEPER_NETWORK_LISTENERS_H
#define MUSTER_KEEPER_NETWORK_LISTENERS_H

#include "keeper/run/local_run.h"

/* Answers MSG_LISTENERS with the listening sockets of the first descendant process that has any. */
void listeners_answer(const struct local_run *run, int id);

#endif
