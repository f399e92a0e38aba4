/* In a job with a tunnel, finds a process of a rank that does not preload the tunnel's library,
 * such as a static program. */
#ifndef MUSTER_KEEPER_RUN_STATIC_CHECK_H
#define MUSTER_KEEPER_RUN_STATIC_CHECK_H

#include <sys/types.h>

/* Checks the leaves of the process tree that starts at `rank`. Returns "PROGRAM, which is ...",
 * which the caller frees, or NULL. */
char *static_check_find(pid_t rank);

#endif
