/* Which variables belong to a host or a login, and so must not travel from one to another. */
#ifndef MUSTER_UTIL_OS_ENVIRONMENT_H
#define MUSTER_UTIL_OS_ENVIRONMENT_H

#include <stdbool.h>

/* `entry` is NAME or NAME=value. */
bool env_describes_host(const char *entry);

#endif
