/* What a client does to its run once that is under way: signals, stdin, credit, and leaving.
 * head.h declares the ways in. */
#ifndef MUSTER_HNP_CORE_CONTROL_H
#define MUSTER_HNP_CORE_CONTROL_H

#include "hnp/core/state.h"

/* After Ctrl-Z, tells the client that it may stop, once the daemons are ready for that. */
void run_confirm_stop(struct run *run);

#endif
