#include "daemon/stdio/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/events.h"
#include "daemon/stdio/lines.h"
#include "util/alloc.h"
#include "util/os/clock.h"

enum {
    PROMPT_MS = 250,      /* of silence, before an unfinished line is let out */
    BUSY_READ = 32 << 10, /* a pipe that yields this much at once is worth enlarging */
    READ_BYTES = 256 << 10,
    MOST_ENLARGED = 32 /* pipe memory is rationed by user */
};

/* All stdout, or all stderr. */
struct channel {
    enum frame_kind kind;
    int64_t credit;
    TAILQ_HEAD(, stream) waiting; /* for credit, in turn */
};

struct stream {
    TAILQ_ENTRY(stream) link, turn;
    struct outlet *outlet;
    struct channel *channel;
    int job, rank;
    struct event *event;
    struct lines lines;
    size_t allowance; /* how much more to read: no limit until it is sealed */
    bool waiting, enlarged;
};

struct outlet {
    struct event_base *base;
    struct uplink *uplink;
    struct channel out, err;
    TAILQ_HEAD(, stream) streams;
    int enlarged;
    bool held_back;
    size_t read_since_mark;
    char *buffer; /* of READ_BYTES; left untouched, and so free, until there is output */
};

static void init_channel(struct channel *channel, enum frame_kind kind, int window)
{
    channel->kind = kind;
    channel->credit = window;
    TAILQ_INIT(&channel->waiting);
}

struct outlet *outlet_create(struct event_base *base, struct uplink *uplink, int window)
{
    struct outlet *outlet = xcalloc(1, sizeof *outlet);

    outlet->buffer = xmalloc(READ_BYTES);
    outlet->base = base;
    outlet->uplink = uplink;
    init_channel(&outlet->out, FRAME_STDOUT, window);
    init_channel(&outlet->err, FRAME_STDERR, window);
    TAILQ_INIT(&outlet->streams);
    return outlet;
}

static void emit(void *owner, struct bytes bytes)
{
    struct stream *stream = owner;

    stream->channel->credit -= (int64_t)bytes.size;
    uplink_send_output(stream->outlet->uplink, stream->channel->kind, stream->job, stream->rank,
                       bytes);
}

static void close_stream(struct stream *stream)
{
    lines_flush(&stream->lines);
    if (stream->waiting)
        TAILQ_REMOVE(&stream->channel->waiting, stream, turn);
    TAILQ_REMOVE(&stream->outlet->streams, stream, link);
    stream->outlet->enlarged -= stream->enlarged;
    watch_close(stream->event);
    free(stream);
}

void outlet_free(struct outlet *outlet)
{
    for (struct stream *stream = TAILQ_FIRST(&outlet->streams), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        close_stream(stream);
    }
    free(outlet->buffer);
    free(outlet);
}

static void wait_for_credit(struct stream *stream)
{
    stream->outlet->held_back = true;
    stream->waiting = true;
    event_del(stream->event);
    TAILQ_INSERT_TAIL(&stream->channel->waiting, stream, turn);
}

static void listen_for_more(struct stream *stream)
{
    struct timeval moment = clock_interval(PROMPT_MS / 1e3);

    event_remove_timer(stream->event);
    event_add(stream->event, stream->lines.held ? &moment : NULL);
}

static void enlarge(struct stream *stream)
{
    if (stream->enlarged || stream->outlet->enlarged == MOST_ENLARGED)
        return;
    fcntl(event_get_fd(stream->event), F_SETPIPE_SZ, READ_BYTES);
    stream->enlarged = true;
    stream->outlet->enlarged++;
}

/* Reads once, as far as the credit goes. `silent` says that nothing
 * has come for a moment. Returns whether the stream is still open, and has read something. */
static bool pump(struct stream *stream, bool silent)
{
    struct outlet *outlet = stream->outlet;

    if (stream->channel->credit <= 0) {
        wait_for_credit(stream);
        return false;
    }
    /* What every host overdraws adds up in the HNP. */
    size_t wanted =
        MIN(MIN(stream->allowance, READ_BYTES), (size_t)stream->channel->credit + PIPE_BUF);
    ssize_t size = read(event_get_fd(stream->event), outlet->buffer, wanted);
    if (size > 0) {
        stream->allowance -= (size_t)size;
        outlet->read_since_mark += (size_t)size;
        lines_feed(&stream->lines, (struct bytes){outlet->buffer, (size_t)size});
    }
    if (size == 0 || stream->allowance == 0 || (size < 0 && errno != EAGAIN)) {
        close_stream(stream);
        return false;
    }
    if (size >= BUSY_READ)
        enlarge(stream);
    if (size < 0 && silent)
        lines_flush(&stream->lines);
    listen_for_more(stream);
    return size > 0;
}

static void on_ready(int fd, short what, void *owner)
{
    (void)fd;
    pump(owner, what & EV_TIMEOUT);
}

static void add_stream(struct outlet *outlet, struct channel *channel, int job, int rank, int fd)
{
    struct stream *stream = xmalloc(sizeof *stream);

    fcntl(fd, F_SETFL, O_NONBLOCK);
    *stream = (struct stream){
        .outlet = outlet,
        .channel = channel,
        .job = job,
        .rank = rank,
        .event = watch_readable(outlet->base, fd, on_ready, stream),
        .lines = {.emit = emit, .owner = stream},
        .allowance = SIZE_MAX,
    };
    TAILQ_INSERT_TAIL(&outlet->streams, stream, link);
}

void outlet_add(struct outlet *outlet, int job, int rank, int out, int err)
{
    add_stream(outlet, &outlet->out, job, rank, out);
    add_stream(outlet, &outlet->err, job, rank, err);
}

void outlet_credit(struct outlet *outlet, enum frame_kind kind, int bytes)
{
    struct channel *channel = kind == FRAME_STDOUT ? &outlet->out : &outlet->err;

    channel->credit += bytes;
    for (struct stream *stream = TAILQ_FIRST(&channel->waiting), *next;
         stream && channel->credit > 0; stream = next) {
        next = TAILQ_NEXT(stream, turn);
        TAILQ_REMOVE(&channel->waiting, stream, turn);
        stream->waiting = false;
        pump(stream, false);
    }
}

void outlet_drain(struct outlet *outlet, int job, int rank)
{
    for (struct stream *stream = TAILQ_FIRST(&outlet->streams), *next; stream; stream = next) {
        next = TAILQ_NEXT(stream, link);
        /* Up to the end, which lets out a last line that lacks its own; the credit bounds this. */
        if (stream->job == job && stream->rank == rank && !stream->waiting)
            while (pump(stream, false))
                continue;
    }
}

void outlet_seal(struct outlet *outlet)
{
    for (struct stream *stream = TAILQ_FIRST(&outlet->streams), *next; stream; stream = next) {
        int unread = 0;

        next = TAILQ_NEXT(stream, link);
        ioctl(event_get_fd(stream->event), FIONREAD, &unread);
        stream->allowance = (size_t)unread;
        if (unread == 0 && stream->lines.held == NULL)
            close_stream(stream);
        else if (!stream->waiting)
            pump(stream, false);
    }
}

bool outlet_is_over(const struct outlet *outlet)
{
    return TAILQ_EMPTY(&outlet->streams);
}

void outlet_mark(struct outlet *outlet)
{
    outlet->read_since_mark = 0;
    outlet->held_back = false;
}

bool outlet_was_held_back(struct outlet *outlet, size_t most)
{
    bool waiting = !TAILQ_EMPTY(&outlet->out.waiting) || !TAILQ_EMPTY(&outlet->err.waiting);
    bool held_back = outlet->held_back || waiting;

    outlet->held_back = waiting;
    return held_back && outlet->read_since_mark <= most;
}
