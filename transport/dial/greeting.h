/* A link's stream up to the daemon's marker: passes over the login shell's noise, and gives the
 * script what its cues ask for. Nothing is sent unasked, since a start-up file could eat it. */
#ifndef MUSTER_TRANSPORT_DIAL_GREETING_H
#define MUSTER_TRANSPORT_DIAL_GREETING_H

#include <event2/event.h>

#include "transport/dial/script.h"
#include "transport/dial/tail.h"
#include "transport/protocol/frame.h"

/* Handlers run from the loop. The last two may free the greeting. */
struct greeting_handler {
    void (*progress)(void *owner);                   /* a cue came, or part of the image went */
    void (*greeted)(void *owner, struct bytes rest); /* what followed the marker */
    void (*ended)(void *owner);                      /* no marker will come */
};

/* What came before the marker. */
struct heard {
    enum cue cue; /* the last one */
    struct tail detail;
    struct tail noise;
    bool flooded;
};

/* Borrows the stream and the image. */
struct greeting *greeting_start(struct event_base *base, int stream, struct bytes image,
                                const struct greeting_handler *handler, void *owner);
const struct heard *greeting_heard(const struct greeting *greeting);
void greeting_free(struct greeting *greeting); /* accepts NULL */

#endif
