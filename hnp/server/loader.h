/* Reads the files that spawns name and runs preload, each on a thread: a stalled file server must
 * not hold up the loop, and with it every run's heartbeats. */
#ifndef MUSTER_HNP_SERVER_LOADER_H
#define MUSTER_HNP_SERVER_LOADER_H

#include <event2/event.h>

#include "hnp/hnp.h"

struct loader *loader_create(struct event_base *base, struct hnp *hnp);
void loader_free(struct loader *loader); /* does not wait for a file */

/* Ends in hnp_take_file(), never inside this call. Fails only for want of a thread. */
int loader_start(struct loader *loader, const struct file_request *request, struct error *err);

#endif
