/* Tells machines apart. The caller frees the results. */
#ifndef MUSTER_UTIL_OS_MACHINE_H
#define MUSTER_UTIL_OS_MACHINE_H

char *machine_identify_stack(void); /* the `stack` of struct host_network */

/* How the `machine` in a daemon's greeting starts, for all accounts of this machine. */
char *machine_identify(const char *stack, const char *hostname);

#endif
