/* Answers `muster --check`: could these programs start here? */
#ifndef MUSTER_KEEPER_START_PROBE_H
#define MUSTER_KEEPER_START_PROBE_H

#include "keeper/run/local_run.h"

void probe_answer(struct local_run *run, const struct message *request);

#endif
