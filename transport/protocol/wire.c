#include "transport/protocol/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "transport/protocol/shared_bytes.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"

enum {
    READ_SIZE = 32 << 10, /* the rest of a larger frame is read into its own place */
    PEEK_SIZE = 512,      /* read first after a large frame, as the next may be large too */
    PIPE_SIZE = 512 << 10,
    BULK_STEP = 64 << 10,  /* how much data a control message may find ahead of it */
    LARGE_DATA = 16 << 10, /* not worth copying */
};

/* A frame on its way between the two wires of a pair. It holds `frame.shared`, or else its data
 * follows its head. */
struct handed_frame {
    STAILQ_ENTRY(handed_frame) later;
    struct frame frame;
    char head[];
};

struct wire {
    int in, out;       /* -1 in a pair */
    struct wire *twin; /* the other of a pair, until that is closed */
    STAILQ_HEAD(, handed_frame) inbox;
    struct event *readable, *writable;
    char *held; /* read, and not yet delivered; NULL while there is nothing */
    size_t held_size;
    struct evbuffer *output; /* bytes that will be written in exactly this order */
    struct evbuffer *bulk;   /* whole frames that control messages may still pass */
    const struct wire_handler *handler;
    void *owner;
    double last_heard;
    bool broken;   /* writes fail; the reading side will report it */
    char *refusal; /* why a frame could not be sent, which ends the wire */
    bool delivering, closing, has_had_bulk, expects_large;
};

static size_t frame_size(const struct frame *frame)
{
    return FRAME_HEADER_SIZE + frame->head.size + frame->data.size;
}

static bool has_output(struct wire *wire)
{
    unsigned char header[FRAME_HEADER_SIZE];
    struct frame frame;
    struct error err;

    while (evbuffer_get_length(wire->output) < BULK_STEP &&
           evbuffer_copyout(wire->bulk, header, sizeof header) > 0 &&
           frame_read_header(header, &frame, &err) == 0)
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

/* How many more bytes the first frame needs, as far as its header tells; -1 for garbage. */
static ssize_t bytes_missing(struct bytes bytes, struct frame *frame, struct error *err)
{
    if (bytes.size < FRAME_HEADER_SIZE)
        return (ssize_t)(FRAME_HEADER_SIZE - bytes.size);
    if (frame_read_header((const unsigned char *)bytes.start, frame, err) < 0)
        return -1;
    return bytes.size < frame_size(frame) ? (ssize_t)(frame_size(frame) - bytes.size) : 0;
}

/* Hands over the whole frames where they lie, and holds the rest. A large one that was read into
 * its own place may be kept by the handler. Returns -1 for garbage. */
static int deliver(struct wire *wire, struct bytes bytes, struct error *err)
{
    struct shared_bytes *shared = NULL;
    struct frame frame = {0};
    ssize_t missing = 0;

    while (!wire->closing && (missing = bytes_missing(bytes, &frame, err)) == 0) {
        wire->expects_large = frame.data.size >= LARGE_DATA;
        if (wire->expects_large && bytes.start == wire->held) {
            frame.shared = shared = shared_bytes_take(wire->held, wire->held_size);
            wire->held = NULL;
        }
        frame.head.start = bytes.start + FRAME_HEADER_SIZE;
        frame.data.start = frame.head.start + frame.head.size;
        wire->handler->frame(wire->owner, &frame);
        bytes = (struct bytes){bytes.start + frame_size(&frame), bytes.size - frame_size(&frame)};
    }
    if (bytes.start != wire->held) {
        char *rest = bytes.size ? xmemdup(bytes.start, bytes.size) : NULL;

        free(wire->held);
        wire->held = rest;
        wire->held_size = bytes.size;
    }
    shared_bytes_release(shared);
    return missing < 0 ? -1 : 0;
}

/* Reads the rest of a held frame into place, so that bulk output is not copied once more. */
static ssize_t read_rest(struct wire *wire)
{
    struct frame frame;
    struct error err;
    ssize_t missing = bytes_missing((struct bytes){wire->held, wire->held_size}, &frame, &err);

    if (missing <= 0) {
        errno = EAGAIN;
        return -1;
    }
    wire->held = xreallocarray(wire->held, wire->held_size + (size_t)missing, 1);
    ssize_t got = read(wire->in, wire->held + wire->held_size, (size_t)missing);
    if (got > 0)
        wire->held_size += (size_t)got;
    return got;
}

/* Reads once. Returns whether that has begun a frame whose rest is probably there too. */
static bool read_some(struct wire *wire)
{
    size_t wanted = wire->expects_large ? PEEK_SIZE : READ_SIZE;
    CLEANUP_FREE char *fresh = wire->held ? NULL : xmalloc(wanted); /* a stack may be no larger */
    struct error err;
    ssize_t got = wire->held ? read_rest(wire) : read(wire->in, fresh, wanted);
    int cause = got < 0 ? errno : 0;
    bool ended = got <= 0 && cause != EAGAIN && cause != EINTR;
    struct bytes bytes = {fresh, got > 0 ? (size_t)got : 0};

    if (got > 0)
        wire->last_heard = clock_seconds();
    if (deliver(wire, wire->held ? (struct bytes){wire->held, wire->held_size} : bytes, &err) < 0)
        report_closed(wire, err.text);
    else if (wire->refusal && !wire->closing)
        report_closed(wire, wire->refusal);
    else if (ended && !wire->closing && cause && cause != ECONNRESET)
        report_closed(wire, strerror(cause));
    else if (ended && !wire->closing)
        report_closed(wire, wire->held ? "it ended within a frame" : NULL);
    else
        return fresh && bytes.size == wanted && wire->held && !wire->closing;
    return false;
}

static struct handed_frame *take_handed(struct wire *wire)
{
    struct handed_frame *first = STAILQ_FIRST(&wire->inbox);

    if (first)
        STAILQ_REMOVE_HEAD(&wire->inbox, later);
    return first;
}

static void free_handed(struct handed_frame *handed)
{
    shared_bytes_release(handed->frame.shared);
    free(handed);
}

static void deliver_inbox(struct wire *wire)
{
    for (struct handed_frame *next; !wire->closing && (next = take_handed(wire)); free_handed(next))
        wire->handler->frame(wire->owner, &next->frame);
    if (!wire->closing && (wire->refusal || wire->twin == NULL))
        report_closed(wire, wire->refusal);
}

static void on_readable(evutil_socket_t fd, short what, void *argument)
{
    struct wire *wire = argument;

    (void)what;
    wire->delivering = true;
    if (fd < 0)
        deliver_inbox(wire);
    else if (read_some(wire))
        read_some(wire);
    wire->delivering = false;
    if (wire->closing)
        wire_close(wire);
}

static struct wire *create(struct event_base *base, int in, int out)
{
    struct wire *wire = xmalloc(sizeof *wire);

    *wire = (struct wire){
        .in = in,
        .out = out,
        .readable = in < 0 ? timer_new(base, on_readable, wire)
                           : watch_readable(base, in, on_readable, wire),
        .writable = watch_writable(base, out, on_writable, wire),
        .output = must_have(evbuffer_new()),
        .bulk = must_have(evbuffer_new()),
        .last_heard = clock_seconds(),
    };
    STAILQ_INIT(&wire->inbox);
    return wire;
}

struct wire *wire_open(struct event_base *base, int in, int out, const struct wire_handler *handler,
                       void *owner)
{
    struct wire *wire = create(base, in, out);

    wire_set_handler(wire, handler, owner);
    evutil_make_socket_nonblocking(in);
    if (out != in)
        evutil_make_socket_nonblocking(out);
    return wire;
}

void wire_open_pair(struct event_base *base, struct wire *ends[2])
{
    ends[0] = create(base, -1, -1);
    ends[1] = ends[0]->twin = create(base, -1, -1);
    ends[1]->twin = ends[0];
}

void wire_set_handler(struct wire *wire, const struct wire_handler *handler, void *owner)
{
    wire->handler = handler;
    wire->owner = owner;
}

void wire_unread(struct wire *wire, struct bytes bytes)
{
    if (bytes.size == 0)
        return;
    wire->held = xmemdup(bytes.start, bytes.size);
    wire->held_size = bytes.size;
    event_active(wire->readable, EV_READ, 0);
}

/* If the queues are empty, writes what the descriptor takes without copying. Returns the count. */
static size_t write_through(struct wire *wire, const struct bytes parts[3])
{
    struct iovec vector[3];

    if (write_some(wire) || wire->broken)
        return 0;
    for (int i = 0; i < COUNT_OF(vector); i++)
        vector[i] = (struct iovec){(void *)parts[i].start, parts[i].size};
    /* It is a pipe, as to sshd, or else a socket, for which the kernel doubles the size. */
    if (!wire->has_had_bulk && fcntl(wire->out, F_SETPIPE_SZ, PIPE_SIZE) < 0)
        setsockopt(wire->out, SOL_SOCKET, SO_SNDBUF, &(int){PIPE_SIZE / 2}, sizeof(int));
    wire->has_had_bulk = true;
    ssize_t written = writev(wire->out, vector, COUNT_OF(vector));

    return written > 0 ? (size_t)written : 0;
}

/* Queues `part` without its first `*written` bytes, and subtracts those from `*written`. */
static void append_unwritten(struct evbuffer *queue, struct bytes part, struct shared_bytes *owner,
                             size_t *written)
{
    size_t skipped = MIN(*written, part.size);

    if (skipped < part.size)
        shared_bytes_append(queue, (struct bytes){part.start + skipped, part.size - skipped},
                            owner);
    *written -= skipped;
}

static void enqueue(struct wire *wire, const struct frame *frame)
{
    unsigned char header[FRAME_HEADER_SIZE];
    struct bytes parts[] = {{(char *)header, sizeof header}, frame->head, frame->data};
    bool is_large = frame->data.size >= LARGE_DATA;

    frame_write_header(frame, header);
    size_t written = is_large ? write_through(wire, parts) : 0;
    bool may_be_passed = written == 0 && frame->in_order;
    struct evbuffer *queue = may_be_passed ? wire->bulk : wire->output;

    append_unwritten(queue, parts[0], NULL, &written);
    append_unwritten(queue, frame->head, NULL, &written);
    append_unwritten(queue, frame->data, is_large ? frame->shared : NULL, &written);
}

static struct bytes copy_to(char *place, struct bytes bytes)
{
    return (struct bytes){bytes.size ? memcpy(place, bytes.start, bytes.size) : place, bytes.size};
}

static void hand_over(struct wire *to, const struct frame *frame)
{
    struct handed_frame *handed =
        xmalloc(sizeof *handed + frame->head.size + (frame->shared ? 0 : frame->data.size));

    handed->frame = *frame;
    handed->frame.job = (uint16_t)frame->job; /* as in a header */
    handed->frame.head = copy_to(handed->head, frame->head);
    if (frame->shared)
        shared_bytes_hold(frame->shared);
    else
        handed->frame.data = copy_to(handed->head + frame->head.size, frame->data);
    STAILQ_INSERT_TAIL(&to->inbox, handed, later);
    event_active(to->readable, EV_READ, 0);
}

void wire_send(struct wire *wire, const struct frame *frame)
{
    struct error err;

    if (wire->broken)
        return;
    if (frame_check_size(frame, &err) < 0) {
        wire->refusal = xasprintf("it would have to be sent %s", err.text);
        wire->broken = true;
        event_active(wire->readable, EV_READ, 0);
        return;
    }
    if (wire->twin)
        hand_over(wire->twin, frame);
    if (wire->out < 0)
        return;
    enqueue(wire, frame);
    /* Written at the end of this turn of the loop, with whatever else the turn sends. */
    if (!event_pending(wire->writable, EV_WRITE, NULL))
        event_active(wire->writable, EV_WRITE, 0);
}

void wire_send_message(struct wire *wire, int run, const struct message *message)
{
    struct frame frame;
    CLEANUP_FREE char *json = message_to_frame(message, run, &frame);

    wire_send(wire, &frame);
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
    if (wire->twin) {
        wire->twin->twin = NULL;
        event_active(wire->twin->readable, EV_READ, 0);
    }
    for (struct handed_frame *handed; (handed = take_handed(wire));)
        free_handed(handed);
    event_free(wire->writable);
    event_free(wire->readable);
    if (wire->in >= 0)
        close(wire->in);
    free(wire->refusal);
    free(wire->held);
    evbuffer_free(wire->output);
    evbuffer_free(wire->bulk);
    if (wire->out != wire->in)
        close(wire->out);
    free(wire);
}
