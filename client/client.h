/* Connects the user's stdio, signals and exit status to the HNP (head node process), which is on
 * the same event loop for a direct run and in another process for a standing cluster.
 *
 * The HNP sends stdio frames, MSG_CREDIT, MSG_SAVE, MSG_PROGRESS, MSG_STOPPED, MSG_ASK, MSG_DETACH
 * and lastly MSG_EXIT. Output frames of a rank hold whole lines, but for the exceptions in
 * muster(1); job 0 is muster's own text, and is never tagged. The client sends stdin, MSG_SIGNAL
 * for the signals that it handles, MSG_CREDIT for all output once it is written or dropped, and
 * MSG_EXIT if output cannot be written. stdin is read only as far as the HNP's credit goes, which
 * starts at nothing, so that a dry run or a refused one leaves it unread. */
#ifndef MUSTER_CLIENT_CLIENT_H
#define MUSTER_CLIENT_CLIENT_H

#include <event2/event.h>

#include "client/background.h"

/* Runs the loop until the run is over and its output written, and returns the exit status.
 * Takes `fd`, a socket to the HNP. Sends `first`, unless that is NULL, before anything else.
 * `background` is NULL without --detach. */
int client_run(struct event_base *base, int fd, const struct options *options,
               const struct message *first, struct background *background);

#endif
