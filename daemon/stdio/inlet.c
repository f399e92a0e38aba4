#include "daemon/stdio/inlet.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/uio.h>

#include <event2/buffer.h>

#include "daemon/events.h"
#include "util/alloc.h"

enum {
    PIECES_A_WRITE = 16
};

struct reader {
    LIST_ENTRY(reader) link;
    struct inlet *inlet;
    struct event *writable; /* NULL before it starts, and once it is done */
    size_t taken;           /* of the buffer */
    bool done;
};

struct inlet {
    struct event_base *base;
    struct uplink *uplink;
    struct evbuffer *buffer;
    LIST_HEAD(, reader) readers;
    bool had_reader, ended;
};

struct inlet *inlet_create(struct event_base *base, struct uplink *uplink)
{
    struct inlet *inlet = xmalloc(sizeof *inlet);

    *inlet = (struct inlet){.base = base, .uplink = uplink, .buffer = must_have(evbuffer_new())};
    return inlet;
}

void inlet_free(struct inlet *inlet)
{
    evbuffer_free(inlet->buffer);
    free(inlet);
}

/* Drops what every reader has taken, and returns the credit. */
static void settle(struct inlet *inlet)
{
    size_t least = inlet->had_reader ? evbuffer_get_length(inlet->buffer) : 0;
    struct reader *reader;

    LIST_FOREACH (reader, &inlet->readers, link)
        if (!reader->done && reader->taken < least)
            least = reader->taken;
    if (least == 0)
        return;
    LIST_FOREACH (reader, &inlet->readers, link)
        if (!reader->done)
            reader->taken -= least;
    evbuffer_drain(inlet->buffer, least);
    uplink_send(inlet->uplink,
                &(struct message){.type = MSG_CREDIT, .credit = {FRAME_STDIN, (int)least}});
}

static ssize_t write_next(struct reader *reader)
{
    struct evbuffer *buffer = reader->inlet->buffer;
    struct iovec pieces[PIECES_A_WRITE];
    struct evbuffer_ptr start;

    evbuffer_ptr_set(buffer, &start, reader->taken, EVBUFFER_PTR_SET);
    int count = evbuffer_peek(buffer, -1, &start, pieces, PIECES_A_WRITE);
    return writev(event_get_fd(reader->writable), pieces,
                  count < PIECES_A_WRITE ? count : PIECES_A_WRITE);
}

static void serve(struct reader *reader)
{
    size_t available = evbuffer_get_length(reader->inlet->buffer);
    ssize_t size = 0;

    while (reader->taken < available && (size = write_next(reader)) > 0)
        reader->taken += (size_t)size;
    if (size < 0 && errno == EAGAIN) {
        event_add(reader->writable, NULL);
    } else if (size < 0 || reader->inlet->ended) {
        watch_close(reader->writable);
        reader->writable = NULL;
        reader->done = true;
    }
}

static void on_writable(int fd, short what, void *owner)
{
    struct reader *reader = owner;

    (void)fd, (void)what;
    serve(reader);
    settle(reader->inlet);
}

void inlet_feed(struct inlet *inlet, struct bytes bytes)
{
    struct reader *reader;

    if (bytes.size == 0)
        inlet->ended = true;
    else if (evbuffer_add(inlet->buffer, bytes.start, bytes.size) < 0)
        out_of_memory();
    LIST_FOREACH (reader, &inlet->readers, link)
        if (reader->writable)
            serve(reader);
    settle(inlet);
}

struct reader *inlet_add(struct inlet *inlet)
{
    struct reader *reader = xmalloc(sizeof *reader);

    *reader = (struct reader){.inlet = inlet};
    LIST_INSERT_HEAD(&inlet->readers, reader, link);
    inlet->had_reader = true;
    return reader;
}

void inlet_attach(struct reader *reader, int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    reader->writable = watch_writable(reader->inlet->base, fd, on_writable, reader);
    on_writable(fd, EV_WRITE, reader);
}

void inlet_drop(struct reader *reader)
{
    struct inlet *inlet = reader->inlet;

    LIST_REMOVE(reader, link);
    watch_close(reader->writable);
    free(reader);
    settle(inlet);
}
