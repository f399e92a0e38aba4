/* Answers `muster --check`: could these programs start here? */
#ifndef MUSTER_KEEPER_START_HOST_CHECK_H
#define MUSTER_KEEPER_START_HOST_CHECK_H

#include "keeper/run/local_run.h"

void host_check_answer(struct local_run *run, const struct message *request);

#endif
