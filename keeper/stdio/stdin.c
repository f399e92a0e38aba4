#include "keeper/stdio/stdin.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/uio.h>

#include "util/alloc.h"
#include "util/os/events.h"

enum {
    IOVECS_PER_WRITE = 16
};

struct stdin_reader {
    TAILQ_ENTRY(stdin_reader) siblings;
    struct stdin_pipes *pipes;
    struct event *writable; /* NULL before it starts, and once it is done */
    size_t taken;           /* of the buffer */
    bool done;
};

struct stdin_pipes {
    struct event_base *base;
    struct uplink *uplink;
    struct evbuffer *buffer;
    TAILQ_HEAD(, stdin_reader) readers;
    struct stream stream;
    bool keeps_unread;
};

struct stdin_pipes *stdin_create(struct event_base *base, struct uplink *uplink)
{
    struct stdin_pipes *pipes = xmalloc(sizeof *pipes);

    *pipes = (struct stdin_pipes){base, uplink, .buffer = must_have(evbuffer_new())};
    TAILQ_INIT(&pipes->readers);
    return pipes;
}

void stdin_free(struct stdin_pipes *pipes)
{
    stream_drop(&pipes->stream);
    evbuffer_free(pipes->buffer);
    free(pipes);
}

/* Drops what every reader has taken, and returns the credit. */
static void return_credit(struct stdin_pipes *pipes)
{
    size_t least = evbuffer_get_length(pipes->buffer);
    bool has_reader = false;

    EACH (reader, &pipes->readers) {
        has_reader |= !reader->done;
        if (!reader->done && reader->taken < least)
            least = reader->taken;
    }
    if (!has_reader && pipes->keeps_unread)
        return;
    EACH (reader, &pipes->readers)
        if (!reader->done)
            reader->taken -= least;
    evbuffer_drain(pipes->buffer, least);
    stream_consume(&pipes->stream, (long)least);
}

static ssize_t write_next(struct stdin_reader *reader)
{
    struct evbuffer *buffer = reader->pipes->buffer;
    struct iovec pieces[IOVECS_PER_WRITE];
    struct evbuffer_ptr start;

    evbuffer_ptr_set(buffer, &start, reader->taken, EVBUFFER_PTR_SET);
    int count = evbuffer_peek(buffer, -1, &start, pieces, IOVECS_PER_WRITE);
    return writev(event_get_fd(reader->writable), pieces, MIN(count, IOVECS_PER_WRITE));
}

static void serve(struct stdin_reader *reader)
{
    size_t available = evbuffer_get_length(reader->pipes->buffer);
    ssize_t size = 0;

    while (reader->taken < available && (size = write_next(reader)) > 0)
        reader->taken += (size_t)size;
    if (size < 0 && errno == EAGAIN) {
        event_add(reader->writable, NULL);
    } else if (size < 0 || reader->pipes->stream.got_end) {
        watch_close(reader->writable);
        reader->writable = NULL;
        reader->done = true;
    }
}

static void on_writable(int fd, short what, void *owner)
{
    struct stdin_reader *reader = owner;

    (void)fd, (void)what;
    serve(reader);
    return_credit(reader->pipes);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct stdin_pipes *pipes = owner;

    if (packet->type == PACKET_DATA)
        buffer_add(pipes->buffer, packet->data.start, packet->data.size);
    EACH (reader, &pipes->readers)
        if (reader->writable)
            serve(reader);
    return_credit(pipes);
}

void stdin_begin(struct stdin_pipes *pipes, int job, bool keeps_unread)
{
    stream_drop(&pipes->stream);
    pipes->keeps_unread = false;
    return_credit(pipes);
    stream_open(&pipes->stream, &pipes->uplink->hnp, keeper_stdin_terms(job), on_packet, pipes);
    pipes->keeps_unread = keeps_unread;
}

struct stdin_reader *stdin_add(struct stdin_pipes *pipes)
{
    struct stdin_reader *reader = xmalloc(sizeof *reader);

    *reader = (struct stdin_reader){.pipes = pipes};
    TAILQ_INSERT_HEAD(&pipes->readers, reader, siblings);
    return reader;
}

void stdin_attach(struct stdin_reader *reader, int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    reader->writable = watch_writable(reader->pipes->base, fd, on_writable, reader);
    on_writable(fd, EV_WRITE, reader);
}

void stdin_drop(struct stdin_reader *reader)
{
    if (reader == NULL)
        return;
    struct stdin_pipes *pipes = reader->pipes;
    TAILQ_REMOVE(&pipes->readers, reader, siblings);
    watch_close(reader->writable);
    free(reader);
    return_credit(pipes);
}
