/* Reads the head's libdw and the libraries that it needs on a thread, for hosts that have none. */
#ifndef MUSTER_HNP_DEBUG_LIBDW_COPY_H
#define MUSTER_HNP_DEBUG_LIBDW_COPY_H

#include "hnp/base/task.h"
#include "util/alloc.h"

struct libdw_copy {
    struct task task;
    struct ints sizes;   /* as in struct stacks_message; empty if the head has no libdw */
    const char *machine; /* what it is built for; or NULL */
    struct text content;
};

struct libdw_copy *libdw_copy_start(struct context *context); /* free it with task_release() */

#endif
