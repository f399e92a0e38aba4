/* The loader and the shared libraries of this very process, for a host on which muster's copy
 * cannot run with the host's own. */
#ifndef MUSTER_TRANSPORT_BOOTSTRAP_RUNTIME_H
#define MUSTER_TRANSPORT_BOOTSTRAP_RUNTIME_H

#include <limits.h>

#include "transport/protocol/frame.h"

/* An iterator over those files. Start with a zeroed one; runtime_next() maps the next file. */
struct runtime_file {
    int next;
    char line[NAME_MAX + 32]; /* "NAME SIZE\n"; just the newline after the last */
    struct bytes content;
};

void runtime_next(struct runtime_file *file);
void runtime_close(struct runtime_file *file);

#endif
