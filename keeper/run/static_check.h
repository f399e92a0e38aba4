/* Finds a process that --network ssh cannot serve although the rank's own program could be, such
 * as a static one behind a script. */
#ifndef MUSTER_KEEPER_RUN_STATIC_CHECK_H
#define MUSTER_KEEPER_RUN_STATIC_CHECK_H

#include <sys/types.h>

/* Looks at the processes from `rank` down that have no children. Returns a warning, which the
 * caller frees, or NULL. */
char *static_check_find(pid_t rank);

#endif
