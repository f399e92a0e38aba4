/* Writes the run's stdin to the ranks that read it. They share one buffer, and the HNP gets credit
 * for what the slowest has read. With no reader left, input is discarded, unless `keeps_unread` is
 * set. */
#ifndef MUSTER_KEEPER_STDIO_STDIN_H
#define MUSTER_KEEPER_STDIO_STDIN_H

#include "keeper/run/uplink.h"

struct stdin_pipes *stdin_create(struct event_base *base, struct uplink *uplink);
void stdin_free(struct stdin_pipes *pipes); /* once every reader has been dropped */

/* Opens the stdin stream of `job`, and discards an earlier job's input. Add the readers next. With
 * `keeps_unread`, no more credit is given once the last reader is done, so a restart can have the
 * rest. */
void stdin_begin(struct stdin_pipes *pipes, int job, bool keeps_unread);

/* Add a reader when the plan arrives, so that input is kept for it. When its rank starts, attach
 * the write end of the rank's pipe, which the reader then owns. */
struct stdin_reader *stdin_add(struct stdin_pipes *pipes);
void stdin_attach(struct stdin_reader *reader, int fd);
void stdin_drop(struct stdin_reader *reader); /* accepts NULL */

#endif
