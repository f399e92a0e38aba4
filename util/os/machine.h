/* Tells machines apart. The caller frees the result. */
#ifndef MUSTER_UTIL_OS_MACHINE_H
#define MUSTER_UTIL_OS_MACHINE_H

/* How the `machine` in a daemon's greeting starts, for all accounts of this machine. */
char *machine_identify(const char *hostname);

#endif
