/* Under --network ssh, finds a process of a rank that does not preload the tunnel library although
 * the rank's own program does, such as a static program started by a script. */
#ifndef MUSTER_KEEPER_RUN_STATIC_CHECK_H
#define MUSTER_KEEPER_RUN_STATIC_CHECK_H

#include <sys/types.h>

/* Checks the leaves of the process tree that starts at `rank`. Returns a warning, which the caller
 * frees, or NULL. */
char *static_check_find(pid_t rank);

#endif
