#include "transport/wire.h"

#include <errno.h>
#include <event2/buffer.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/clock.h"

enum {
    READ_SIZE = 256 << 10,
    BULK_STEP = 64 << 10, /* how much stdio a control message may find ahead of it */
};

struct wire {
    int in, out;
    struct event *readable, *writable;
    struct evbuffer *input;
    struct evbuffer *output; /* committed to this order */
    struct evbuffer *bulk;   /* whole frames that control messages may still pass */
    const struct wire_handler *handler;
    void *owner;
    double last_heard;
    bool broken; /* writes fail; the reading side will report it */
    bool delivering, closing;
};

static size_t frame_size(const struct frame *frame)
{
    return FRAME_HEADER_SIZE + frame->head.size + frame->data.size;
}

/* Returns 1 if a whole frame starts the buffer, 0 if not yet, -1 for garbage. */
static int peek_frame(struct evbuffer *buffer, struct frame *frame, struct error *err)
{
    unsigned char header[FRAME_HEADER_SIZE];

    if (evbuffer_copyout(buffer, header, sizeof header) < (ssize_t)sizeof header)
        return 0;
    if (frame_read_header(header, frame, err) < 0)
        return -1;
    return evbuffer_get_length(buffer) >= frame_size(frame);
}

static bool has_output(struct wire *wire)
{
    struct frame frame;
    struct error err;

    while (evbuffer_get_length(wire->output) < BULK_STEP &&
           peek_frame(wire->bulk, &frame, &err) > 0)
        evbuffer_remove_buffer(wire->bulk, wire->output, frame_size(&frame));
    return !wire->broken && evbuffer_get_length(wire->output) > 0;
}

/* Writes what the descriptor takes. Returns whether anything is left. */
static bool write_some(struct wire *wire)
{
    while (has_output(wire)) {
        if (evbuffer_write(wire->output, wire->out) >= 0)
            continue;
        if (errno == EAGAIN || errno == EINTR)
            return true;
        wire->broken = true;
    }
    return false;
}

static void on_writable(evutil_socket_t fd, short what, void *argument)
{
    struct wire *wire = argument;

    (void)fd, (void)what;
    if (write_some(wire))
        event_add(wire->writable, NULL);
}

static void report_closed(struct wire *wire, const char *why)
{
    event_del(wire->readable);
    wire->broken = true;
    wire->handler->closed(wire->owner, why);
}

/* Returns 0 once no whole frame is left or the owner has closed the wire, -1 for garbage. */
static int deliver(struct wire *wire, struct error *err)
{
    struct frame frame;
    int found = 0;

    while (!wire->closing && (found = peek_frame(wire->input, &frame, err)) > 0) {
        size_t size = frame_size(&frame);
        const char *start = must_have(evbuffer_pullup(wire->input, (ssize_t)size));

        frame.head.start = start + FRAME_HEADER_SIZE;
        frame.data.start = frame.head.start + frame.head.size;
        wire->handler->frame(wire->owner, &frame);
        evbuffer_drain(wire->input, size);
    }
    return found < 0 ? -1 : 0;
}

static void append(struct evbuffer *buffer, struct bytes bytes)
{
    if (bytes.size && evbuffer_add(buffer, bytes.start, bytes.size) < 0)
        out_of_memory();
}

/* evbuffer_read() takes 4 KiB at a time, which would cost a turn of the loop each. */
static ssize_t read_some(struct wire *wire)
{
    char bytes[READ_SIZE];
    ssize_t got = read(wire->in, bytes, sizeof bytes);

    if (got > 0) {
        wire->last_heard = clock_seconds();
        append(wire->input, (struct bytes){bytes, (size_t)got});
    }
    return got;
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct wire *wire = argument;
    struct error err;

    (void)fd, (void)what;
    ssize_t got = read_some(wire);
    int cause = got < 0 ? errno : 0;
    bool ended = got <= 0 && cause != EAGAIN && cause != EINTR;

    wire->delivering = true;
    if (deliver(wire, &err) < 0)
        report_closed(wire, err.text);
    else if (ended && !wire->closing && cause && cause != ECONNRESET)
        report_closed(wire, strerror(cause));
    else if (ended && !wire->closing)
        report_closed(wire, evbuffer_get_length(wire->input) ? "it ended within a frame" : NULL);
    wire->delivering = false;
    if (wire->closing)
        wire_close(wire);
}

struct wire *wire_open(struct event_base *base, int in, int out, const struct wire_handler *handler,
                       void *owner)
{
    struct wire *wire = xmalloc(sizeof *wire);

    *wire = (struct wire){
        .in = in,
        .out = out,
        .readable = must_have(event_new(base, in, EV_READ | EV_PERSIST, on_readable, wire)),
        .writable = must_have(event_new(base, out, EV_WRITE, on_writable, wire)),
        .input = must_have(evbuffer_new()),
        .output = must_have(evbuffer_new()),
        .bulk = must_have(evbuffer_new()),
        .handler = handler,
        .owner = owner,
        .last_heard = clock_seconds(),
    };
    evutil_make_socket_nonblocking(in);
    if (out != in)
        evutil_make_socket_nonblocking(out);
    event_add(wire->readable, NULL);
    return wire;
}

void wire_unread(struct wire *wire, struct bytes bytes)
{
    append(wire->input, bytes);
    event_active(wire->readable, EV_READ, 0);
}

void wire_send(struct wire *wire, const struct frame *frame)
{
    bool is_bulk = frame->kind != FRAME_MESSAGE || frame->in_order;
    struct evbuffer *queue = is_bulk ? wire->bulk : wire->output;
    unsigned char header[FRAME_HEADER_SIZE];

    if (wire->broken)
        return;
    frame_write_header(frame, header);
    append(queue, (struct bytes){(char *)header, sizeof header});
    append(queue, frame->head);
    append(queue, frame->data);
    /* Written at the end of this turn of the loop, with whatever else the turn sends. */
    if (!event_pending(wire->writable, EV_WRITE, NULL))
        event_active(wire->writable, EV_WRITE, 0);
}

void wire_send_message(struct wire *wire, int run, const struct message *message)
{
    struct frame frame;
    char *json = message_to_frame(message, run, &frame);

    wire_send(wire, &frame);
    free(json);
}

double wire_last_heard(const struct wire *wire)
{
    return wire->last_heard;
}

void wire_flush(struct wire *wire, double seconds)
{
    double deadline = clock_seconds() + seconds;
    struct pollfd out = {.fd = wire->out, .events = POLLOUT};

    while (write_some(wire) && (seconds = deadline - clock_seconds()) > 0)
        poll(&out, 1, (int)(seconds * 1000) + 1);
}

void wire_close(struct wire *wire)
{
    if (wire == NULL)
        return;
    if (wire->delivering) {
        wire->closing = true;
        return;
    }
    event_free(wire->readable);
    event_free(wire->writable);
    evbuffer_free(wire->input);
    evbuffer_free(wire->output);
    evbuffer_free(wire->bulk);
    close(wire->in);
    if (wire->out != wire->in)
        close(wire->out);
    free(wire);
}
