/* Adds Python-level frames to stacks by running py-spy. Called only in the unwinder process. */
#ifndef MUSTER_KEEPER_DEBUG_PYTHON_H
#define MUSTER_KEEPER_DEBUG_PYTHON_H

#include "transport/protocol/message.h"

/* Handles each process whose main thread is in the interpreter, until clock_seconds() reaches
 * `deadline`. */
void python_add_frames(struct stacks *stacks, double deadline);

#endif
