/* --stacks, --debug, --run and $MUSTER_COMMAND: finds the run's HNP, sends it the
 * request, and returns the exit status. */
#ifndef MUSTER_CLIENT_INSPECT_H
#define MUSTER_CLIENT_INSPECT_H

#include <event2/event.h>

#include "cli/options.h"

/* `keeper` is the address of the keeper that passes a rank's request on; NULL for the user's. */
int client_inspect(struct event_base *base, const struct options *options, const char *keeper);

#endif
