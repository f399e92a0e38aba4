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

#include "keeper/stdio/journal.h"
#include "keeper/stdio/lines.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"

enum {
    PROMPT_MS = 250,      /* of silence, before an unfinished line is let out */
    HOLD_MS = 400,        /* or in all, if it keeps growing */
    LONG_LINE_WAITS = 20, /* of PROMPT_MS in a row, for the rest of a long line */
    STDIO_BLOCK = 4096,   /* a full buffer of the C library is a multiple of this */
    BUSY_READ = 32 << 10, /* a pipe that yields this much at once is worth enlarging */
    READ_BYTES = 512 << 10,
    HEADROOM = PIPE_BUF, /* before them, for a line's start; a packet's overdraft allows for it */
    TERMINAL_BYTES = 128 << 10, /* more than one holds */
    MOST_ENLARGED = 16          /* pipe memory is rationed by user */
};

enum read_cause {
    READ_PLAIN,
    READ_OVERDUE, /* its unfinished line is due, unless the rest is in the pipe */
    READ_CREDITED /* its wait for credit is over */
};

struct queued_output {
    TAILQ_ENTRY(queued_output) siblings;
    struct packet packet;
};

/* All stdout, or all stderr. What is unsent in the journal goes before the queue. */
struct output_channel {
    struct stream stream;
    struct journal journal;
    uint32_t serial;                   /* of the last packet, if there is a journal */
    bool has_gap;                      /* a packet is missing from that */
    TAILQ_HEAD(, output_pipe) waiting; /* for credit, in turn */
    TAILQ_HEAD(, queued_output) queue; /* a line that awaits room, and what followed it */
};

struct output_pipe {
    TAILQ_ENTRY(output_pipe) siblings, turn;
    struct output_pipes *pipes;
    struct output_channel *channel;
    struct sender from;
    struct event *event;
    struct lines lines;
    double held_since;  /* when its unfinished line began */
    size_t since_flush; /* bytes read since the rank last seemed to flush its buffer */
    size_t allowance;   /* how much more to read: no limit until it is sealed */
    int waits;          /* deadlines that have passed since the last read */
    bool has_peers, waiting, enlarged, sealed;
    bool awaits_block; /* its unfinished line has no deadline: see is_cut_by_buffer() */
};

struct output_pipes {
    struct event_base *base;
    stderr_listener *listener; /* or NULL */
    void *listeners_owner;
    struct output_channel out, err;
    TAILQ_HEAD(, output_pipe) all;
    int enlarged;
    bool held_back;
    size_t read_since_mark;
    char *buffer; /* for one read; left untouched, and so free, until there is output */
};

/* Once the HNP has closed the stream, it no longer waits for this host, and output is dropped. */
static bool may_send(struct output_channel *channel, size_t size)
{
    struct stream *stream = &channel->stream;
    bool fits = !stream_is_open(stream) || stream_fits(stream, size);

    if (!fits)
        stream_reserve(stream, size);
    return fits;
}

static bool has_unsent(const struct output_channel *channel)
{
    return !TAILQ_EMPTY(&channel->queue) ||
           (stream_is_open(&channel->stream) && journal_has_unsent(&channel->journal));
}

/* Without credit it only goes into the journal, since a reservation would have the HNP buffer it.
 */
static void pass_on(struct output_channel *channel, struct packet packet)
{
    bool is_next = !has_unsent(channel);
    bool is_kept = TAILQ_EMPTY(&channel->queue) && journal_append(&channel->journal, &packet);

    channel->has_gap |= !is_kept && channel->journal.path;
    if (is_kept && stream_room(&channel->stream) == 0)
        return;
    if (is_next && may_send(channel, packet.data.size)) {
        stream_send(&channel->stream, packet);
        if (is_kept)
            journal_pass(&channel->journal, packet.data.size);
    } else if (!is_kept) {
        packet.data.start = xmemdup(packet.data.start, packet.data.size);
        struct queued_output *queued =
            xmemdup(&(struct queued_output){.packet = packet}, sizeof *queued);

        TAILQ_INSERT_TAIL(&channel->queue, queued, siblings);
    }
}

static void emit(void *owner, struct bytes bytes)
{
    struct output_pipe *pipe = owner;
    struct output_channel *channel = pipe->channel;

    if (pipe->pipes->listener && channel->stream.terms.kind == FRAME_STDERR)
        pipe->pipes->listener(pipe->pipes->listeners_owner, pipe->from, bytes);
    pass_on(channel,
            (struct packet){PACKET_DATA, .value = channel->journal.path ? ++channel->serial : 0,
                            .job = pipe->from.job, .rank = pipe->from.rank, .data = bytes});
}

static void dequeue(struct output_channel *channel, struct queued_output *queued)
{
    TAILQ_REMOVE(&channel->queue, queued, siblings);
    free((char *)queued->packet.data.start);
    free(queued);
}

/* How much to read at once. It exceeds the credit only a little, since the HNP must buffer the
 * excess of all hosts; 0 while the ranks must wait. */
static size_t room(const struct output_channel *channel)
{
    size_t credit = has_unsent(channel) ? 0 : (size_t)stream_room(&channel->stream);

    if (credit > 0)
        return MIN(credit + PIPE_BUF, READ_BYTES);
    if (!stream_is_open(&channel->stream))
        return READ_BYTES;
    return TAILQ_EMPTY(&channel->queue) && journal_has_room(&channel->journal) ? READ_BYTES : 0;
}

static void close_pipe(struct output_pipe *pipe)
{
    lines_flush(&pipe->lines);
    if (pipe->waiting)
        TAILQ_REMOVE(&pipe->channel->waiting, pipe, turn);
    TAILQ_REMOVE(&pipe->pipes->all, pipe, siblings);
    pipe->pipes->enlarged -= pipe->enlarged;
    watch_close(pipe->event);
    free(pipe);
}

static void listen_for_more(struct output_pipe *pipe)
{
    double left = pipe->lines.held ? pipe->held_since + HOLD_MS / 1e3 - clock_seconds() : 0;
    struct timeval moment = clock_interval(pipe->sealed ? 0 : MAX(0, MIN(left, PROMPT_MS / 1e3)));
    bool has_deadline = pipe->sealed || (pipe->lines.held && !pipe->awaits_block);

    event_remove_timer(pipe->event);
    event_add(pipe->event, has_deadline ? &moment : NULL);
}

static void enlarge(struct output_pipe *pipe)
{
    if (pipe->enlarged || pipe->pipes->enlarged == MOST_ENLARGED)
        return;
    fcntl(event_get_fd(pipe->event), F_SETPIPE_SZ, READ_BYTES);
    pipe->enlarged = true;
    pipe->pipes->enlarged++;
}

/* Restarts the unfinished line's deadline after a wait for credit, since the rank may have been
 * blocked in the middle of a long line. The test uses PIPE_BUF / 2 because a full terminal yields a
 * little less than PIPE_BUF at once. */
static void take(struct output_pipe *pipe, struct bytes bytes, bool has_waited)
{
    pipe->allowance -= bytes.size;
    pipe->pipes->read_since_mark += bytes.size;
    pipe->since_flush += bytes.size;
    lines_feed(&pipe->lines, bytes);
    if (pipe->lines.held_size <= bytes.size || pipe->awaits_block ||
        (has_waited && bytes.size > PIPE_BUF / 2))
        pipe->held_since = clock_seconds();
    pipe->awaits_block = false;
    pipe->waits = 0;
}

/* A program that buffers its lines writes whole blocks, which end in the middle of a line. That is
 * no prompt or progress bar: the rest is in the buffer, and comes with the next block. */
static bool is_cut_by_buffer(const struct output_pipe *pipe)
{
    const struct lines *lines = &pipe->lines;

    return lines->held && pipe->since_flush % STDIO_BLOCK == 0 &&
           lines->held_size < pipe->since_flush && !memchr(lines->held, '\r', lines->held_size);
}

/* Nor is a line this long. Its writer has probably filled the pipe, and on a busy host it can be
 * slow to get a CPU again. */
static bool is_long_line(const struct lines *lines)
{
    return lines->held_size >= STDIO_BLOCK && !memchr(lines->held, '\r', lines->held_size);
}

static void flush_overdue(struct output_pipe *pipe)
{
    pipe->awaits_block = pipe->has_peers && is_cut_by_buffer(pipe);
    if (pipe->awaits_block)
        return;
    if (pipe->has_peers && is_long_line(&pipe->lines) && ++pipe->waits < LONG_LINE_WAITS) {
        pipe->held_since = clock_seconds();
        return;
    }
    lines_flush(&pipe->lines);
    pipe->since_flush = 0;
}

/* Reads once, as far as the credit goes. Returns whether the pipe is still open, and has read
 * something. */
static bool read_once(struct output_pipe *pipe, enum read_cause cause)
{
    struct output_pipes *pipes = pipe->pipes;
    size_t wanted = MIN(pipe->allowance, room(pipe->channel));

    if (room(pipe->channel) == 0) {
        pipes->held_back = pipe->waiting = true;
        event_del(pipe->event);
        TAILQ_INSERT_TAIL(&pipe->channel->waiting, pipe, turn);
        return false;
    }
    ssize_t size = read(event_get_fd(pipe->event), pipes->buffer + HEADROOM, wanted);
    if (size > 0)
        take(pipe, (struct bytes){pipes->buffer + HEADROOM, (size_t)size}, cause == READ_CREDITED);
    if (size == 0 || pipe->allowance == 0 || (size < 0 && (errno != EAGAIN || pipe->sealed))) {
        close_pipe(pipe);
        return false;
    }
    if (size >= BUSY_READ)
        enlarge(pipe);
    if (size < (ssize_t)wanted && pipe->lines.held == NULL)
        pipe->since_flush = 0; /* all is read, and it ends with a line */
    if (size < 0 && cause == READ_OVERDUE)
        flush_overdue(pipe);
    listen_for_more(pipe);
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
    struct output_pipe *pipe = xmalloc(sizeof *pipe);

    fcntl(fd, F_SETFL, O_NONBLOCK);
    *pipe = (struct output_pipe){
        .pipes = pipes,
        .channel = kind == FRAME_STDOUT ? &pipes->out : &pipes->err,
        .from = from,
        .event = watch_readable(pipes->base, fd, on_ready, pipe),
        .lines = {.emit = emit, .owner = pipe, .headroom = HEADROOM},
        .allowance = SIZE_MAX,
        .has_peers = has_peers,
    };
    TAILQ_INSERT_TAIL(&pipes->all, pipe, siblings);
}

/* Returns whether nothing is left in it to send. */
static bool send_journal(struct output_channel *channel)
{
    struct packet packet;

    while (stream_is_open(&channel->stream) && journal_peek(&channel->journal, &packet)) {
        if (stream_room(&channel->stream) == 0 || !may_send(channel, packet.data.size))
            return false;
        CLEANUP_FREE char *bytes = journal_read(&channel->journal, packet.data.size);

        packet.data.start = bytes;
        if (bytes)
            stream_send(&channel->stream, packet);
        journal_pass(&channel->journal, packet.data.size);
    }
    return true;
}

static void on_credit(void *owner, const struct packet *packet)
{
    struct output_channel *channel = owner;

    (void)packet;
    if (!send_journal(channel))
        return;
    EACH (queued, &channel->queue) {
        if (!may_send(channel, queued->packet.data.size))
            return;
        stream_send(&channel->stream, queued->packet);
        dequeue(channel, queued);
    }
    EACH_BY (turn, pipe, &channel->waiting) {
        if (room(channel) == 0)
            break;
        TAILQ_REMOVE(&channel->waiting, pipe, turn);
        pipe->waiting = false;
        read_once(pipe, READ_CREDITED);
    }
}

static void open_channel(struct output_channel *channel, struct uplink *uplink,
                         struct stream_terms terms)
{
    TAILQ_INIT(&channel->waiting);
    TAILQ_INIT(&channel->queue);
    stream_open(&channel->stream, &uplink->hnp, terms, on_credit, channel);
}

static void close_channel(struct output_channel *channel)
{
    EACH (queued, &channel->queue)
        dequeue(channel, queued);
    stream_drop(&channel->stream);
    journal_close(&channel->journal);
}

struct output_pipes *output_pipes_create(struct event_base *base, struct uplink *uplink, int window,
                                         stderr_listener *listener, void *owner)
{
    struct output_pipes *pipes = xmalloc(sizeof *pipes);

    *pipes = (struct output_pipes){base, listener, owner, .buffer = xmalloc(HEADROOM + READ_BYTES)};
    TAILQ_INIT(&pipes->all);
    open_channel(&pipes->out, uplink, keeper_output_terms(FRAME_STDOUT, window));
    open_channel(&pipes->err, uplink, keeper_output_terms(FRAME_STDERR, window));
    return pipes;
}

void output_pipes_free(struct output_pipes *pipes)
{
    EACH (pipe, &pipes->all)
        close_pipe(pipe);
    close_channel(&pipes->out);
    close_channel(&pipes->err);
    free(pipes->buffer);
    free(pipes);
}

void output_pipes_drain(struct output_pipes *pipes, struct sender from)
{
    EACH (pipe, &pipes->all) {
        /* Up to the end, which lets out a last line that lacks its own; the credit bounds this. */
        if (pipe->from.job == from.job && pipe->from.rank == from.rank && !pipe->waiting)
            while (read_once(pipe, READ_PLAIN))
                continue;
    }
}

void output_pipes_seal(struct output_pipes *pipes)
{
    EACH (pipe, &pipes->all) {
        int fd = event_get_fd(pipe->event), unread = 0;

        ioctl(fd, FIONREAD, &unread);
        pipe->sealed = true;
        /* On a terminal, FIONREAD reports at most 4 KiB. */
        pipe->allowance = isatty(fd) ? TERMINAL_BYTES : (size_t)unread;
        if (pipe->allowance == 0 && pipe->lines.held == NULL)
            close_pipe(pipe);
        else if (!pipe->waiting)
            read_once(pipe, READ_PLAIN);
    }
}

bool output_pipes_is_over(const struct output_pipes *pipes)
{
    return TAILQ_EMPTY(&pipes->all) && !has_unsent(&pipes->out) && !has_unsent(&pipes->err);
}

void output_pipes_spool(struct output_pipes *pipes, const char *folder)
{
    journal_create(&pipes->out.journal, folder, "stdout");
    journal_create(&pipes->err.journal, folder, "stderr");
}

void output_pipes_replay(struct output_pipes *pipes, const char *folder)
{
    journal_replay(&pipes->out.journal, folder, "stdout");
    journal_replay(&pipes->err.journal, folder, "stderr");
    send_journal(&pipes->out);
    send_journal(&pipes->err);
}

void output_pipes_sync(const struct output_pipes *pipes)
{
    journal_sync(&pipes->out.journal);
    journal_sync(&pipes->err.journal);
}

bool output_pipes_have_gap(const struct output_pipes *pipes)
{
    return pipes->out.has_gap || pipes->err.has_gap;
}

bool output_pipes_were_refused(const struct output_pipes *pipes)
{
    return !stream_is_open(&pipes->out.stream) || !stream_is_open(&pipes->err.stream);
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
