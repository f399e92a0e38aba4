/* The account that muster runs under. It is looked up once, since a name service can stall. */
#ifndef MUSTER_UTIL_OS_ACCOUNT_H
#define MUSTER_UTIL_OS_ACCOUNT_H

#include <pwd.h>

const struct passwd *account_own(void); /* NULL if the user has none; safe on any thread */

#endif
