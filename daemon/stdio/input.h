/* Hands the run's stdin to the ranks that read it. They share one buffer, and the HNP gets credit
 * for what the slowest has taken. With no reader left, input is credited and dropped. */
#ifndef MUSTER_DAEMON_STDIO_INPUT_H
#define MUSTER_DAEMON_STDIO_INPUT_H

#include "daemon/uplink.h"

struct input *input_create(struct event_base *base, struct uplink *uplink);
void input_free(struct input *input); /* once every reader has been dropped */

/* No bytes are the end. What comes before the first reader is added is kept. */
void input_feed(struct input *input, struct bytes bytes);

/* A reader holds its place from the plan on, and gets the write end of its pipe when it starts. */
struct reader *input_add(struct input *input);
void input_attach(struct reader *reader, int fd);
void input_drop(struct reader *reader);

#endif
