/* Hands the run's stdin to the ranks that read it. They share one buffer, and the HNP gets credit
 * for what the slowest has taken. With no reader left, input is credited and dropped. */
#ifndef MUSTER_DAEMON_STDIO_INLET_H
#define MUSTER_DAEMON_STDIO_INLET_H

#include "daemon/uplink.h"

struct inlet *inlet_create(struct event_base *base, struct uplink *uplink);
void inlet_free(struct inlet *inlet); /* once every reader has been dropped */

/* No bytes are the end. What comes before the first reader is added is kept. */
void inlet_feed(struct inlet *inlet, struct bytes bytes);

/* A reader holds its place from the plan on, and gets the write end of its pipe when it starts. */
struct reader *inlet_add(struct inlet *inlet);
void inlet_attach(struct reader *reader, int fd);
void inlet_drop(struct reader *reader);

#endif
