/* Answers `muster --check`: could these programs start here, and which addresses has the host? */
#ifndef MUSTER_DAEMON_START_PROBE_H
#define MUSTER_DAEMON_START_PROBE_H

#include "daemon/keeper.h"

void probe_answer(struct keeper *keeper, const struct message *request);

#endif
