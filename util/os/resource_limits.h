/* Soft resource limits as text, such as "stacksize:unlimited" or "openfiles:4096", under Open MPI's
 * names, so that they can travel to other hosts. */
#ifndef MUSTER_UTIL_OS_RESOURCE_LIMITS_H
#define MUSTER_UTIL_OS_RESOURCE_LIMITS_H

#include <stdbool.h>
#include <sys/resource.h>

#include "util/error.h"
#include "util/strv.h"

/* Zeroed raises nothing. */
struct resource_limits {
    bool is_raised[RLIM_NLIMITS];
    struct rlimit values[RLIM_NLIMITS];
};

/* Adds this process's limits that ranks should share. Call it before open_files_raise(). */
void resource_limits_list(struct strv *items);

/* Adds the items of a user's comma-separated list, or with "1" those that Open MPI would raise. */
int resource_limits_parse(const char *text, struct strv *items, struct error *err);

/* The limits for this process's children: the highest in `items`, within the hard limits, and never
 * below the process's own. `open_files` is used in place of its own RLIMIT_NOFILE. */
struct resource_limits resource_limits_resolve(const struct strv *items, struct rlimit open_files);

/* Makes system calls only. */
void resource_limits_apply(const struct resource_limits *limits);

#endif
