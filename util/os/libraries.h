/* The shared objects that a running process has loaded. */
#ifndef MUSTER_UTIL_OS_LIBRARIES_H
#define MUSTER_UTIL_OS_LIBRARIES_H

#include <sys/types.h>

#include "util/strv.h"

void libraries_of_process(pid_t pid, struct strv *paths);
/* The first whose file name starts with `stem`, or NULL. */
const char *libraries_find(const struct strv *paths, const char *stem);

#endif
