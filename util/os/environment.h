/* Which variables must not travel from one host to another: those that belong to a host or a login,
 * and secrets. */
#ifndef MUSTER_UTIL_OS_ENVIRONMENT_H
#define MUSTER_UTIL_OS_ENVIRONMENT_H

#include <stdbool.h>

/* `entry` is NAME or NAME=value. */
bool env_describes_host(const char *entry);

/* Whether `entry` has a value, and its name or a URL in it marks that as a secret. */
bool env_is_secret(const char *entry);

#endif
