/* Keeps muster's own last messages, to print them again if writing to stderr has failed. When a
 * full disk stops results from being collected, stderr is often a file on the same disk, and those
 * messages say where on the hosts the results remain. */
#ifndef MUSTER_CLIENT_LAST_MESSAGES_H
#define MUSTER_CLIENT_LAST_MESSAGES_H

#include "transport/protocol/frame.h"

/* A zeroed struct is empty. Release it with last_messages_clear(). */
struct last_messages {
    char text[800]; /* whole lines, as far as they fit */
    int room;       /* if positive, an unnamed file that reserves space on stderr's disk */
};

void last_messages_reserve_room(struct last_messages *self); /* if stderr is a file */
void last_messages_add(struct last_messages *self, struct bytes lines);

/* Frees the reserved space, and writes the messages to stderr and to the user's terminal, if
 * any. */
void last_messages_repeat(struct last_messages *self);
void last_messages_clear(struct last_messages *self);

#endif
