/* The soft limit on open files. muster raises its own, but ranks get the one that the user had:
 * a program that calls select() relies on it. */
#ifndef MUSTER_UTIL_OS_OPEN_FILES_H
#define MUSTER_UTIL_OS_OPEN_FILES_H

#include <sys/resource.h>

#include "util/strv.h"

/* Call it once, before any thread starts. Returns the limit as the user had it. */
struct rlimit open_files_raise(void);

/* Records the user's limit in `env`, for a child muster that will inherit the raised one. */
void open_files_pass_on(struct strv *env);

#endif
