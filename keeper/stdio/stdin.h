/* Hands the run's stdin to the ranks that read it. They share one buffer, and the HNP gets credit
 * for what the slowest has taken. With no reader left, input is credited and dropped. */
#ifndef MUSTER_KEEPER_STDIO_STDIN_H
#define MUSTER_KEEPER_STDIO_STDIN_H

#include "keeper/run/uplink.h"

struct stdin_pipes *stdin_create(struct event_base *base, struct uplink *uplink);
void stdin_free(struct stdin_pipes *pipes); /* once every reader has been dropped */

/* No bytes are the end. What comes before the first reader is added is kept. */
void stdin_feed(struct stdin_pipes *pipes, struct bytes bytes);

/* A reader holds its place from the plan on, and gets the write end of its pipe when it starts. */
struct stdin_reader *stdin_add(struct stdin_pipes *pipes);
void stdin_attach(struct stdin_reader *reader, int fd);
void stdin_drop(struct stdin_reader *reader); /* accepts NULL */

#endif
