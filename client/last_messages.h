/* muster's last messages of a run, for when stderr cannot take them. A full disk that stops results
 * from coming home often holds the log too, and those messages say where the results stay. */
#ifndef MUSTER_CLIENT_LAST_MESSAGES_H
#define MUSTER_CLIENT_LAST_MESSAGES_H

#include "transport/protocol/frame.h"

/* Zeroed, it has none. */
struct last_messages {
    char text[800]; /* whole lines, as far as they fit */
    int room;       /* a file that keeps space free on stderr's disk; none unless positive */
};

void last_messages_reserve_room(struct last_messages *self); /* if stderr is a file */
void last_messages_add(struct last_messages *self, struct bytes lines);

/* Writes them into the room that was kept, and to the user's terminal if there is one. */
void last_messages_repeat(struct last_messages *self);
void last_messages_clear(struct last_messages *self);

#endif
