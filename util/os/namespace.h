/* Gives this process mounts of its own, without privilege. What it starts afterwards sees them, and
 * they go with the last such process. Those that return an int give -1 with errno. */
#ifndef MUSTER_UTIL_OS_NAMESPACE_H
#define MUSTER_UTIL_OS_NAMESPACE_H

#include <stdbool.h>

/* Returns false, with nothing changed, where the system forbids it. Anyone but root also enters a
 * user namespace with the same ids, and must have only one thread. */
bool namespace_enter(void);

int namespace_bind(const char *from, const char *to); /* with the mounts below it */
int namespace_make_read_only(const char *mount_point);

/* Makes the mount at `path` the process's root. */
int namespace_change_root(const char *path);

#endif
