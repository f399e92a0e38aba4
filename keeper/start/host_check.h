/* Answers MSG_CHECK, for `muster --check`: whether each program, its libraries and its directory
 * exist on this host. */
#ifndef MUSTER_KEEPER_START_HOST_CHECK_H
#define MUSTER_KEEPER_START_HOST_CHECK_H

#include "keeper/run/local_run.h"

void host_check_answer(struct local_run *run, const struct message *request);

#endif
