/* Unwinds a sample, in a child of the keeper: libdw's time, memory and faults are not the run's. */
#ifndef MUSTER_KEEPER_DEBUG_UNWINDER_H
#define MUSTER_KEEPER_DEBUG_UNWINDER_H

#include "keeper/debug/sample.h"

enum {
    UNWINDER_SECONDS = 20 /* after which it is killed */
};

/* Writes a newline to `out` once the ranks need no longer be stopped, and then the head of a
 * reply to `request`. `path` is the ranks' PATH, or NULL. */
_Noreturn void unwinder_main(const struct sample *sample, const struct message *request,
                             const char *path, int out);

#endif
