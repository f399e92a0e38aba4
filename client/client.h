/* Connects the user's stdio, signals and exit status to the HNP (head node process), which is on
 * the same event loop for a direct run and in another process for a standing cluster.
 *
 * Stdin, stdout and stderr are streams. A rank's packets hold whole lines, but for the exceptions
 * in muster-io(7); job 0 is muster's own text, and is never tagged. The client gives credit for
 * output once it is written or dropped. message.h lists the messages. */
#ifndef MUSTER_CLIENT_CLIENT_H
#define MUSTER_CLIENT_CLIENT_H

#include <event2/event.h>

#include "client/background.h"
#include "transport/protocol/wire.h"

/* Runs the loop until the run is over and its output written, and returns the exit status.
 * Takes `wire`, which leads to the HNP. Sends `first`, unless that is NULL, before anything else.
 * `background` is NULL but for --detach, and for a run that is taken up again. */
int client_run(struct event_base *base, struct wire *wire, const struct options *options,
               const struct message *first, struct background *background);

#endif
