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

/* Adds those of this process that ranks should have too. Call it before open_files_raise(). */
void resource_limits_list(struct strv *items);

/* Adds the items of a user's comma-separated list, or with "1" those that Open MPI would raise. */
int resource_limits_parse(const char *text, struct strv *items, struct error *err);

/* What this process's children get: the highest asked for, within the hard limits, never less than
 * it has itself. `open_files` stands in for its own. */
struct resource_limits resource_limits_resolve(const struct strv *items, struct rlimit open_files);

/* Makes system calls only. */
void resource_limits_apply(const struct resource_limits *limits);

#endif
