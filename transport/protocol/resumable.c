/* A connection carries records: a big-endian word of 8 bytes, whose first gives the kind and whose
 * others a number. Each end begins with RECORD_RECEIVED, and sends no data until it has the
 * other's. */
#include "transport/protocol/resumable.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/events.h"

enum record_kind {
    RECORD_DATA = 0x80, /* so many bytes follow */
    RECORD_RECEIVED,    /* so many bytes since the stream began */
    RECORD_END,
};

enum {
    KIND_SHIFT = 56,
    MOST_KEPT = 1 << 20,
    CONFIRM_STEP = 16 << 10,
    READ_SIZE = 64 << 10,
};

struct resumable {
    const struct resumable_handler *handler;
    void *owner;
    struct event *local_readable, *local_writable;
    bool has_local_ended;
    struct evbuffer *kept; /* all that the user wrote after the first `confirmed` bytes */
    uint64_t confirmed;
    uint64_t received, reported; /* what the user has been given, and the peer knows of that */

    struct event *readable, *writable; /* the connection; NULL while there is none */
    struct evbuffer *incoming, *outgoing;
    uint64_t data_left; /* of the record that is coming in */
    bool is_resumed;
};

static uint64_t record_word(enum record_kind kind, uint64_t number)
{
    return htobe64((uint64_t)kind << KIND_SHIFT | number);
}

static void send_record(struct resumable *stream, enum record_kind kind, uint64_t number)
{
    uint64_t word = record_word(kind, number);

    buffer_add(stream->outgoing, &word, sizeof word);
    event_active(stream->writable, EV_WRITE, 0);
}

static void send_data(struct resumable *stream, const void *bytes, size_t size)
{
    send_record(stream, RECORD_DATA, size);
    buffer_add(stream->outgoing, bytes, size);
}

static void report_received(struct resumable *stream)
{
    send_record(stream, RECORD_RECEIVED, stream->received);
    stream->reported = stream->received;
}

/* After a failure the reading side reports the loss. */
static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    struct resumable *stream = argument;

    (void)what;
    if (evbuffer_write(stream->outgoing, fd) < 0 && errno != EAGAIN)
        return;
    if (evbuffer_get_length(stream->outgoing))
        event_add(stream->writable, NULL);
}

static void watch_local(struct resumable *stream)
{
    if (!stream->has_local_ended && evbuffer_get_length(stream->kept) < MOST_KEPT)
        event_add(stream->local_readable, NULL);
    else
        event_del(stream->local_readable);
}

static void on_local_readable(evutil_socket_t fd, short what, void *argument)
{
    struct resumable *stream = argument;
    CLEANUP_FREE char *bytes = xmalloc(READ_SIZE);
    ssize_t got = read(fd, bytes, READ_SIZE);

    (void)what;
    stream->has_local_ended = got == 0 || (got < 0 && errno != EAGAIN);
    if (got > 0)
        buffer_add(stream->kept, bytes, (size_t)got);
    if (got > 0 && stream->is_resumed)
        send_data(stream, bytes, (size_t)got);
    watch_local(stream);
}

static bool take_confirmation(struct resumable *stream, uint64_t count)
{
    struct evbuffer *kept = stream->kept;

    if (count < stream->confirmed || count - stream->confirmed > evbuffer_get_length(kept))
        return false;
    evbuffer_drain(kept, count - stream->confirmed);
    stream->confirmed = count;
    watch_local(stream);
    if (!stream->is_resumed) {
        stream->is_resumed = true;
        send_data(stream, evbuffer_pullup(kept, -1), evbuffer_get_length(kept));
        stream->handler->resumed(stream->owner);
    }
    return true;
}

/* Returns false if the local socket is full. If its other end is closed, the data is dropped. */
static bool pass_data(struct resumable *stream)
{
    size_t size = MIN(stream->data_left, evbuffer_get_length(stream->incoming));
    int local = event_get_fd(stream->local_writable);
    int written = size ? evbuffer_write_atmost(stream->incoming, local, (ssize_t)size) : 0;

    if (written < 0 && errno == EAGAIN)
        return false;
    if (written < 0)
        evbuffer_drain(stream->incoming, size);
    else
        size = (size_t)written;
    stream->data_left -= size;
    stream->received += size;
    if (stream->received - stream->reported >= CONFIRM_STEP)
        report_received(stream);
    return true;
}

static void report_detached(struct resumable *stream, enum detachment cause)
{
    resumable_detach(stream);
    stream->handler->detached(stream->owner, cause);
}

/* Returns false once the connection, and perhaps the stream, is no more. */
static bool take_record(struct resumable *stream)
{
    uint64_t word = 0;

    evbuffer_remove(stream->incoming, &word, sizeof word);
    uint64_t kind = be64toh(word) >> KIND_SHIFT, number = be64toh(word) ^ kind << KIND_SHIFT;

    if (kind == RECORD_DATA && stream->is_resumed) {
        stream->data_left = number;
    } else if (kind != RECORD_RECEIVED || !take_confirmation(stream, number)) {
        report_detached(stream, kind == RECORD_END ? DETACHED_BY_END : DETACHED_BY_GARBAGE);
        return false;
    }
    return true;
}

/* Reads on from the connection only when all that came before has been dealt with. */
static void take_incoming(evutil_socket_t fd, short what, void *argument)
{
    struct resumable *stream = argument;

    (void)fd, (void)what;
    while (evbuffer_get_length(stream->incoming) >= (stream->data_left ? 1 : sizeof(uint64_t))) {
        if (stream->data_left == 0 && !take_record(stream))
            return;
        if (!pass_data(stream)) {
            event_del(stream->readable);
            event_add(stream->local_writable, NULL);
            return;
        }
    }
    event_add(stream->readable, NULL);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct resumable *stream = argument;
    CLEANUP_FREE char *bytes = xmalloc(READ_SIZE);
    ssize_t got = read(fd, bytes, READ_SIZE);
    bool is_lost = got == 0 || (got < 0 && errno != EAGAIN);

    buffer_add(stream->incoming, bytes, got > 0 ? (size_t)got : 0);
    if (is_lost)
        report_detached(stream, DETACHED_BY_LOSS);
    else
        take_incoming(fd, what, stream);
}

struct resumable *resumable_open(struct event_base *base, int *local,
                                 const struct resumable_handler *handler, void *owner,
                                 struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        error_set(err, "cannot open a socket: %m; raise the limit on open files (ulimit -n)");
        return NULL;
    }
    struct resumable *stream = xmalloc(sizeof *stream);

    *stream = (struct resumable){
        .handler = handler,
        .owner = owner,
        .local_readable = watch_readable(base, ends[0], on_local_readable, stream),
        .local_writable = watch_writable(base, ends[0], take_incoming, stream),
        .kept = must_have(evbuffer_new()),
    };
    *local = ends[1];
    return stream;
}

void resumable_attach(struct resumable *stream, int in, int out, struct bytes prefix,
                      struct bytes rest)
{
    struct event_base *base = event_get_base(stream->local_readable);

    resumable_detach(stream);
    evutil_make_socket_nonblocking(in);
    evutil_make_socket_nonblocking(out);
    stream->readable = must_have(event_new(base, in, EV_READ | EV_PERSIST, on_readable, stream));
    stream->writable = watch_writable(base, out, on_writable, stream);
    stream->incoming = must_have(evbuffer_new());
    stream->outgoing = must_have(evbuffer_new());
    buffer_add(stream->incoming, rest.start, rest.size);
    buffer_add(stream->outgoing, prefix.start, prefix.size);
    report_received(stream);
    event_active(stream->local_writable, EV_WRITE, 0);
}

void resumable_detach(struct resumable *stream)
{
    if (stream->readable == NULL)
        return;
    int in = event_get_fd(stream->readable), out = event_get_fd(stream->writable);

    event_del(stream->local_writable);
    event_free(stream->readable);
    event_free(stream->writable);
    evbuffer_free(stream->incoming);
    evbuffer_free(stream->outgoing);
    close(in);
    if (out != in)
        close(out);
    stream->readable = stream->writable = NULL;
    stream->data_left = 0;
    stream->is_resumed = false;
}

bool resumable_end(struct resumable *stream)
{
    if (stream->readable)
        send_record(stream, RECORD_END, 0);
    return stream->readable != NULL;
}

void resumable_refuse(int out)
{
    uint64_t word = record_word(RECORD_END, 0);

    (void)!write(out, &word, sizeof word); /* if it fails, the peer has gone as well */
}

void resumable_close(struct resumable *stream)
{
    if (stream == NULL)
        return;
    resumable_detach(stream);
    event_free(stream->local_writable);
    watch_close(stream->local_readable);
    evbuffer_free(stream->kept);
    free(stream);
}
