/* Reads a login's output until muster's daemon prints DAEMON_MARKER. It skips what the login shell
 * prints, and sends what the script (script.h) asks for. It sends nothing before it is asked, since
 * a start-up file of the shell could consume that. */
#ifndef MUSTER_TRANSPORT_BOOTSTRAP_HANDSHAKE_H
#define MUSTER_TRANSPORT_BOOTSTRAP_HANDSHAKE_H

#include <event2/event.h>

#include "transport/bootstrap/runtime.h"
#include "transport/bootstrap/script.h"
#include "transport/protocol/frame.h"
#include "transport/remote/tail.h"

/* Handlers run from the loop. The last two may free the handshake. */
struct handshake_handler {
    void (*progress)(void *owner); /* a status line came, or part of the image went */
    void (*done)(void *owner, struct bytes rest); /* what followed the marker */
    void (*ended)(void *owner);                   /* no marker will come */
};

struct handshake {
    struct runtime_file library; /* the library that the script last asked for */
    /* What came before the marker, for the owner to read. */
    enum script_status status; /* the last one */
    struct tail detail, noise;
    bool flooded;

    struct event *readable, *writable;
    const struct handshake_handler *handler;
    void *owner;
    const struct images *images;
    struct bytes unsent;
    char line[513]; /* the rest of a longer one is dropped */
    size_t line_size, total;
};

/* Borrows the stream and the images. */
struct handshake *handshake_start(struct event_base *base, int stream, const struct images *images,
                                  const struct handshake_handler *handler, void *owner);
void handshake_free(struct handshake *handshake); /* accepts NULL */

#endif
