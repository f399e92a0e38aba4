/* Unwinds a sample's stacks with libdw. This runs in a forked child of the keeper, so that a slow
 * or crashing libdw cannot harm the run. */
#ifndef MUSTER_KEEPER_DEBUG_UNWINDER_H
#define MUSTER_KEEPER_DEBUG_UNWINDER_H

#include "keeper/debug/sample.h"

enum {
    UNWINDER_SECONDS = 20 /* the keeper kills the unwinder after this long */
};

/* Writes a newline to `out` once the ranks may be resumed, and then the JSON of the reply to
 * `request`. `path` is the ranks' PATH, or NULL. */
_Noreturn void unwinder_main(const struct sample *sample, const struct message *request,
                             const char *path, int out);

#endif
