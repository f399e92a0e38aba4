#include "keeper/stdio/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "keeper/os/events.h"
#include "keeper/stdio/lines.h"
#include "util/alloc.h"
#include "util/os/clock.h"

enum {
    PROMPT_MS = 250,      /* of silence, before an unfinished line is let out */
    BUSY_READ = 32 << 10, /* a pipe that yields this much at once is worth enlarging */
    READ_BYTES = 256 << 10,
    TERMINAL_BYTES = 128 << 10, /* more than one holds */
    MOST_ENLARGED = 32          /* pipe memory is rationed by user */
};

/* All stdout, or all stderr. */
struct credit_window {
    enum frame_kind kind;
    int64_t credit;
    TAILQ_HEAD(, output_pipe) waiting; /* for credit, in turn */
};

struct output_pipe {
    TAILQ_ENTRY(output_pipe) siblings, turn;
    struct output_pipes *pipes;
    struct credit_window *window;
    struct sender from;
    struct event *event;
    struct lines lines;
    size_t allowance; /* how much more to read: no limit until it is sealed */
    bool waiting, enlarged, sealed;
};

struct output_pipes {
    struct event_base *base;
    struct uplink *uplink;
    struct credit_window out, err;
    TAILQ_HEAD(, output_pipe) streams;
    int enlarged;
    bool held_back;
    size_t read_since_mark;
    char *buffer; /* of READ_BYTES; left untouched, and so free, until there is output */
};

struct output_pipes *output_pipes_create(struct event_base *base, struct uplink *uplink, int window)
{
    struct output_pipes *pipes = xmalloc(sizeof *pipes);

    *pipes = (struct output_pipes){
        .base = base,
        .uplink = uplink,
        .out = {FRAME_STDOUT, window, TAILQ_HEAD_INITIALIZER(pipes->out.waiting)},
        .err = {FRAME_STDERR, window, TAILQ_HEAD_INITIALIZER(pipes->err.waiting)},
        .streams = TAILQ_HEAD_INITIALIZER(pipes->streams),
        .buffer = xmalloc(READ_BYTES),
    };
    return pipes;
}

static void emit(void *owner, struct bytes bytes)
{
    struct output_pipe *stream = owner;

    stream->window->credit -= (int64_t)bytes.size;
    uplink_send_output(stream->pipes->uplink, stream->window->kind, stream->from, bytes);
}

static void close_stream(struct output_pipe *stream)
{
    lines_flush(&stream->lines);
    if (stream->waiting)
        TAILQ_REMOVE(&stream->window->waiting, stream, turn);
    TAILQ_REMOVE(&stream->pipes->streams, stream, siblings);
    stream->pipes->enlarged -= stream->enlarged;
    watch_close(stream->event);
    free(stream);
}

void output_pipes_free(struct output_pipes *pipes)
{
    EACH (stream, &pipes->streams)
        close_stream(stream);
    free(pipes->buffer);
    free(pipes);
}

static void listen_for_more(struct output_pipe *stream)
{
    struct timeval moment = clock_interval(stream->sealed ? 0 : PROMPT_MS / 1e3);

    event_remove_timer(stream->event);
    event_add(stream->event, stream->lines.held || stream->sealed ? &moment : NULL);
}

static void enlarge(struct output_pipe *stream)
{
    if (stream->enlarged || stream->pipes->enlarged == MOST_ENLARGED)
        return;
    fcntl(event_get_fd(stream->event), F_SETPIPE_SZ, READ_BYTES);
    stream->enlarged = true;
    stream->pipes->enlarged++;
}

/* Reads once, as far as the credit goes. `silent` says that nothing has come for a moment. Returns
 * whether the stream is still open, and has read something. */
static bool read_once(struct output_pipe *stream, bool silent)
{
    struct output_pipes *pipes = stream->pipes;

    if (stream->window->credit <= 0) {
        pipes->held_back = stream->waiting = true;
        event_del(stream->event);
        TAILQ_INSERT_TAIL(&stream->window->waiting, stream, turn);
        return false;
    }
    /* What every host overdraws adds up in the HNP. */
    size_t wanted =
        MIN(MIN(stream->allowance, READ_BYTES), (size_t)stream->window->credit + PIPE_BUF);
    ssize_t size = read(event_get_fd(stream->event), pipes->buffer, wanted);
    if (size > 0) {
        stream->allowance -= (size_t)size;
        pipes->read_since_mark += (size_t)size;
        lines_feed(&stream->lines, (struct bytes){pipes->buffer, (size_t)size});
    }
    if (size == 0 || stream->allowance == 0 || (size < 0 && (errno != EAGAIN || stream->sealed))) {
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
    read_once(owner, what & EV_TIMEOUT);
}

void output_pipes_add(struct output_pipes *pipes, enum frame_kind kind, struct sender from, int fd)
{
    struct output_pipe *stream = xmalloc(sizeof *stream);

    fcntl(fd, F_SETFL, O_NONBLOCK);
    *stream = (struct output_pipe){
        .pipes = pipes,
        .window = kind == FRAME_STDOUT ? &pipes->out : &pipes->err,
        .from = from,
        .event = watch_readable(pipes->base, fd, on_ready, stream),
        .lines = {.emit = emit, .owner = stream},
        .allowance = SIZE_MAX,
    };
    TAILQ_INSERT_TAIL(&pipes->streams, stream, siblings);
}

void output_pipes_credit(struct output_pipes *pipes, enum frame_kind kind, int bytes)
{
    struct credit_window *window = kind == FRAME_STDOUT ? &pipes->out : &pipes->err;

    window->credit += bytes;
    EACH_BY (turn, stream, &window->waiting) {
        if (window->credit <= 0)
            break;
        TAILQ_REMOVE(&window->waiting, stream, turn);
        stream->waiting = false;
        read_once(stream, false);
    }
}

void output_pipes_drain(struct output_pipes *pipes, struct sender from)
{
    EACH (stream, &pipes->streams) {
        /* Up to the end, which lets out a last line that lacks its own; the credit bounds this. */
        if (stream->from.job == from.job && stream->from.rank == from.rank && !stream->waiting)
            while (read_once(stream, false))
                continue;
    }
}

void output_pipes_seal(struct output_pipes *pipes)
{
    EACH (stream, &pipes->streams) {
        int fd = event_get_fd(stream->event), unread = 0;

        ioctl(fd, FIONREAD, &unread);
        stream->sealed = true;
        stream->allowance = isatty(fd) ? TERMINAL_BYTES : (size_t)unread; /* it counts only 4 KiB */
        if (stream->allowance == 0 && stream->lines.held == NULL)
            close_stream(stream);
        else if (!stream->waiting)
            read_once(stream, false);
    }
}

bool output_pipes_is_over(const struct output_pipes *pipes)
{
    return TAILQ_EMPTY(&pipes->streams);
}

void output_pipes_mark(struct output_pipes *pipes)
{
    pipes->read_since_mark = 0;
    pipes->held_back = false;
}

bool output_pipes_was_held_back(struct output_pipes *pipes, size_t most)
{
    bool waiting = !TAILQ_EMPTY(&pipes->out.waiting) || !TAILQ_EMPTY(&pipes->err.waiting);
    bool held_back = pipes->held_back || waiting;

    pipes->held_back = waiting;
    return held_back && pipes->read_since_mark <= most;
}
