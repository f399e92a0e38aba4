/* The keeper's Unix socket, which is named after its run and host. A rank's $MUSTER_COMMAND sends
 * its query there, to be passed on to the HNP. A later keeper of the same run connects to find this
 * one, and to learn of its exit. */
#ifndef MUSTER_KEEPER_RUN_CONTROL_H
#define MUSTER_KEEPER_RUN_CONTROL_H

#include "keeper/run/local_run.h"
#include "ship/archive/digest.h"

/* To initialize one, set `run` and zero the rest. */
struct control {
    struct local_run *run;
    struct event *listener;
    LIST_HEAD(, control_caller) callers;
};

/* Stands for the run on that host, without giving away the run's name. */
struct digest control_key(const struct local_run *run, const char *host);
char *control_address(const struct local_run *run, const char *host); /* to be freed */

void control_listen(struct control *self, const char *host); /* safe to repeat */
void control_clear(struct control *self);

#endif
