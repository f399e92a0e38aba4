/* Frames from keepers: checks that each speaks only for its own ranks, and hands them on. */
#ifndef MUSTER_HNP_CORE_DISPATCH_H
#define MUSTER_HNP_CORE_DISPATCH_H

#include "hnp/core/state.h"

/* Fails for a frame that no honest daemon would send. */
int dispatch_frame(struct node *node, const struct frame *frame, struct error *err);

#endif
