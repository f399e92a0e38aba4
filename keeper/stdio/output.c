#include "keeper/stdio/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "keeper/stdio/lines.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"

enum {
    PROMPT_MS = 250,      /* of silence, before an unfinished line is let out */
    HOLD_MS = 400,        /* or in all, if it keeps growing */
    STDIO_BLOCK = 4096,   /* a full buffer of the C library is a multiple of this */
    BUSY_READ = 32 << 10, /* a pipe that yields this much at once is worth enlarging */
    READ_BYTES = 256 << 10,
    TERMINAL_BYTES = 128 << 10, /* more than one holds */
    MOST_ENLARGED = 32          /* pipe memory is rationed by user */
};

enum read_cause {
    READ_PLAIN,
    READ_OVERDUE, /* its unfinished line is due, unless the rest is in the pipe */
    READ_CREDITED /* its wait for credit is over */
};

struct queued_output {
    TAILQ_ENTRY(queued_output) siblings;
    struct sender from;
    struct bytes bytes;
};

/* All stdout, or all stderr. */
struct credit_window {
    enum frame_kind kind;
    int64_t credit;
    TAILQ_HEAD(, output_pipe) waiting; /* for credit, in turn */
    TAILQ_HEAD(, queued_output)
    queue; /* a long line that the HNP has yet to clear, and what followed */
};

struct output_pipe {
    TAILQ_ENTRY(output_pipe) siblings, turn;
    struct output_pipes *pipes;
    struct credit_window *window;
    struct sender from;
    struct event *event;
    struct lines lines;
    double held_since;  /* when its unfinished line began */
    size_t since_flush; /* bytes read since the rank last seemed to flush its buffer */
    size_t allowance;   /* how much more to read: no limit until it is sealed */
    bool has_peers, waiting, enlarged, sealed;
    bool awaits_block; /* its unfinished line has no deadline: see is_cut_by_buffer() */
};

struct output_pipes {
    struct event_base *base;
    struct uplink *uplink;
    stderr_listener *listener; /* or NULL */
    void *listeners_owner;
    struct credit_window out, err;
    TAILQ_HEAD(, output_pipe) streams;
    int64_t overdraft; /* that a frame may make unasked */
    int enlarged;
    bool held_back;
    size_t read_since_mark;
    char *buffer; /* of READ_BYTES; left untouched, and so free, until there is output */
};

struct output_pipes *output_pipes_create(struct event_base *base, struct uplink *uplink,
                                         const struct run_message *run)
{
    int window = run->window;
    struct output_pipes *pipes = xmalloc(sizeof *pipes);

    *pipes = (struct output_pipes){
        .base = base,
        .uplink = uplink,
        .out = {FRAME_STDOUT, window, TAILQ_HEAD_INITIALIZER(pipes->out.waiting),
                TAILQ_HEAD_INITIALIZER(pipes->out.queue)},
        .err = {FRAME_STDERR, window, TAILQ_HEAD_INITIALIZER(pipes->err.waiting),
                TAILQ_HEAD_INITIALIZER(pipes->err.queue)},
        .overdraft = run->clears_lines ? MAX(window, 2 * PIPE_BUF) : INT_MAX,
        .streams = TAILQ_HEAD_INITIALIZER(pipes->streams),
        .buffer = xmalloc(READ_BYTES),
    };
    return pipes;
}

static bool send_if_it_fits(struct output_pipes *pipes, struct credit_window *window,
                            struct sender from, struct bytes bytes)
{
    if ((int64_t)bytes.size > window->credit + pipes->overdraft) {
        uplink_send(pipes->uplink, &(struct message){.type = MSG_LONG_LINE,
                                                     .credit = {window->kind, (int)bytes.size}});
        return false;
    }
    window->credit -= (int64_t)bytes.size;
    uplink_send_output(pipes->uplink, window->kind, from, bytes);
    return true;
}

static void emit(void *owner, struct bytes bytes)
{
    struct output_pipe *stream = owner;

    if (stream->pipes->listener && stream->window->kind == FRAME_STDERR)
        stream->pipes->listener(stream->pipes->listeners_owner, stream->from, bytes);
    if (TAILQ_EMPTY(&stream->window->queue) &&
        send_if_it_fits(stream->pipes, stream->window, stream->from, bytes))
        return;
    struct queued_output *queued = xmalloc(sizeof *queued);

    *queued = (struct queued_output){.from = stream->from,
                                     .bytes = {xmemdup(bytes.start, bytes.size), bytes.size}};
    TAILQ_INSERT_TAIL(&stream->window->queue, queued, siblings);
}

static void dequeue(struct credit_window *window, struct queued_output *queued)
{
    TAILQ_REMOVE(&window->queue, queued, siblings);
    free((char *)queued->bytes.start);
    free(queued);
}

static bool is_open(const struct credit_window *window)
{
    return window->credit > 0 && TAILQ_EMPTY(&window->queue);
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
    EACH (queued, &pipes->out.queue)
        dequeue(&pipes->out, queued);
    EACH (queued, &pipes->err.queue)
        dequeue(&pipes->err, queued);
    free(pipes->buffer);
    free(pipes);
}

static void listen_for_more(struct output_pipe *stream)
{
    double left = stream->lines.held ? stream->held_since + HOLD_MS / 1e3 - clock_seconds() : 0;
    struct timeval moment = clock_interval(stream->sealed ? 0 : MAX(0, MIN(left, PROMPT_MS / 1e3)));
    bool has_deadline = stream->sealed || (stream->lines.held && !stream->awaits_block);

    event_remove_timer(stream->event);
    event_add(stream->event, has_deadline ? &moment : NULL);
}

static void enlarge(struct output_pipe *stream)
{
    if (stream->enlarged || stream->pipes->enlarged == MOST_ENLARGED)
        return;
    fcntl(event_get_fd(stream->event), F_SETPIPE_SZ, READ_BYTES);
    stream->enlarged = true;
    stream->pipes->enlarged++;
}

/* A rank that had to wait for us may be blocked in the middle of a long line, which is no delay of
 * its own. A terminal yields a little less than PIPE_BUF at once. */
static void take(struct output_pipe *stream, struct bytes bytes, bool has_waited)
{
    stream->allowance -= bytes.size;
    stream->pipes->read_since_mark += bytes.size;
    stream->since_flush += bytes.size;
    lines_feed(&stream->lines, bytes);
    if (stream->lines.held_size <= bytes.size || stream->awaits_block ||
        (has_waited && bytes.size > PIPE_BUF / 2))
        stream->held_since = clock_seconds();
    stream->awaits_block = false;
}

/* A program that buffers its lines writes whole blocks, which end in the middle of a line. That is
 * no prompt or progress bar: the rest is in the buffer, and comes with the next block. */
static bool is_cut_by_buffer(const struct output_pipe *stream)
{
    const struct lines *lines = &stream->lines;

    return lines->held && stream->since_flush % STDIO_BLOCK == 0 &&
           lines->held_size < stream->since_flush && !memchr(lines->held, '\r', lines->held_size);
}

static void let_out_overdue(struct output_pipe *stream)
{
    stream->awaits_block = stream->has_peers && is_cut_by_buffer(stream);
    if (stream->awaits_block)
        return;
    lines_flush(&stream->lines);
    stream->since_flush = 0;
}

/* Reads once, as far as the credit goes. Returns whether the stream is still open, and has read
 * something. */
static bool read_once(struct output_pipe *stream, enum read_cause cause)
{
    struct output_pipes *pipes = stream->pipes;

    if (!is_open(stream->window)) {
        pipes->held_back = stream->waiting = true;
        event_del(stream->event);
        TAILQ_INSERT_TAIL(&stream->window->waiting, stream, turn);
        return false;
    }
    /* What every host overdraws adds up in the HNP. */
    size_t wanted =
        MIN(MIN(stream->allowance, READ_BYTES), (size_t)stream->window->credit + PIPE_BUF);
    ssize_t size = read(event_get_fd(stream->event), pipes->buffer, wanted);
    if (size > 0)
        take(stream, (struct bytes){pipes->buffer, (size_t)size}, cause == READ_CREDITED);
    if (size == 0 || stream->allowance == 0 || (size < 0 && (errno != EAGAIN || stream->sealed))) {
        close_stream(stream);
        return false;
    }
    if (size >= BUSY_READ)
        enlarge(stream);
    if (size < (ssize_t)wanted && stream->lines.held == NULL)
        stream->since_flush = 0; /* all is read, and it ends with a line */
    if (size < 0 && cause == READ_OVERDUE)
        let_out_overdue(stream);
    listen_for_more(stream);
    return size > 0;
}

static void on_ready(int fd, short what, void *owner)
{
    (void)fd;
    read_once(owner, what & EV_TIMEOUT ? READ_OVERDUE : READ_PLAIN);
}

void output_pipes_add(struct output_pipes *pipes, enum frame_kind kind, struct sender from, int fd,
                      bool has_peers)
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
        .has_peers = has_peers,
    };
    TAILQ_INSERT_TAIL(&pipes->streams, stream, siblings);
}

void output_pipes_overhear(struct output_pipes *pipes, stderr_listener *listener, void *owner)
{
    pipes->listener = listener;
    pipes->listeners_owner = owner;
}

void output_pipes_credit(struct output_pipes *pipes, enum frame_kind kind, int bytes)
{
    struct credit_window *window = kind == FRAME_STDOUT ? &pipes->out : &pipes->err;

    window->credit += bytes;
    EACH_BY (turn, stream, &window->waiting) {
        if (!is_open(window))
            break;
        TAILQ_REMOVE(&window->waiting, stream, turn);
        stream->waiting = false;
        read_once(stream, READ_CREDITED);
    }
}

void output_pipes_clear_line(struct output_pipes *pipes, enum frame_kind kind)
{
    struct credit_window *window = kind == FRAME_STDOUT ? &pipes->out : &pipes->err;
    struct queued_output *line = TAILQ_FIRST(&window->queue);

    if (line == NULL)
        return;
    uplink_send_output(pipes->uplink, kind, line->from, line->bytes);
    dequeue(window, line);
    EACH (queued, &window->queue) {
        if (!send_if_it_fits(pipes, window, queued->from, queued->bytes))
            break;
        dequeue(window, queued);
    }
    output_pipes_credit(pipes, kind, 0);
}

void output_pipes_drain(struct output_pipes *pipes, struct sender from)
{
    EACH (stream, &pipes->streams) {
        /* Up to the end, which lets out a last line that lacks its own; the credit bounds this. */
        if (stream->from.job == from.job && stream->from.rank == from.rank && !stream->waiting)
            while (read_once(stream, READ_PLAIN))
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
            read_once(stream, READ_PLAIN);
    }
}

bool output_pipes_is_over(const struct output_pipes *pipes)
{
    return TAILQ_EMPTY(&pipes->streams) && TAILQ_EMPTY(&pipes->out.queue) &&
           TAILQ_EMPTY(&pipes->err.queue);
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
