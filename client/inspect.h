/* --stacks and --debug: finds the run's HNP, sends it the request, and returns the exit status. */
#ifndef MUSTER_CLIENT_INSPECT_H
#define MUSTER_CLIENT_INSPECT_H

#include <event2/event.h>

#include "cli/options.h"

int client_inspect(struct event_base *base, const struct options *options);

#endif
