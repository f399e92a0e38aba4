/* Hands the run's stdin to the ranks that read it. They share one buffer, and the HNP gets credit
 * for what the slowest has taken. With no reader left, input is credited and dropped, unless a
 * restart may want it. */
#ifndef MUSTER_KEEPER_STDIO_STDIN_H
#define MUSTER_KEEPER_STDIO_STDIN_H

#include "keeper/run/uplink.h"

struct stdin_pipes *stdin_create(struct event_base *base, struct uplink *uplink);
void stdin_free(struct stdin_pipes *pipes); /* once every reader has been dropped */

/* The input is now for that job, whose readers are added next. What is left of an earlier one's is
 * dropped. With `keeps_unread`, no more is asked for once the last reader is done. */
void stdin_begin(struct stdin_pipes *pipes, int job, bool keeps_unread);

/* A reader holds its place from the plan on, and gets the write end of its pipe when it starts. */
struct stdin_reader *stdin_add(struct stdin_pipes *pipes);
void stdin_attach(struct stdin_reader *reader, int fd);
void stdin_drop(struct stdin_reader *reader); /* accepts NULL */

#endif
