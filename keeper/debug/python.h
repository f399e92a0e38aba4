/* Python's own frames, which only py-spy can read. For the unwinder's process. */
#ifndef MUSTER_KEEPER_DEBUG_PYTHON_H
#define MUSTER_KEEPER_DEBUG_PYTHON_H

#include "transport/protocol/message.h"

/* For each process that is inside the interpreter, as far as there is time. */
void python_add_frames(struct stacks *stacks, double deadline);

#endif
