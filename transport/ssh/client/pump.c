#include "transport/ssh/client/pump.h"

#include <event2/buffer.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/remote/tail.h"
#include "util/alloc.h"

enum {
    UP_BYTES = 128 << 10,
    DOWN_BYTES = 32700, /* the most that libssh2 puts in a packet */
};

/* Bytes from `start` to `end` have been read and not yet written. */
struct pump_buffer {
    char *bytes;
    size_t start, end;
};

struct pump {
    struct connection *connection;
    LIBSSH2_CHANNEL *channel;
    struct pump_buffer up, down;
    struct tail stderr_text;
    struct ending *ending;
    size_t bytes; /* moved in this step */
    bool failed, at_end;
};

static bool is_empty(const struct pump_buffer *buffer)
{
    return buffer->start == buffer->end;
}

/* Takes the result of a channel's read or write. Returns whether bytes moved. */
static bool moved(struct pump *pump, ssize_t result)
{
    pump->failed |= result < 0 && result != LIBSSH2_ERROR_EAGAIN;
    pump->bytes += result > 0 ? (size_t)result : 0;
    return result > 0;
}

static bool move_up(struct pump *pump)
{
    struct pump_buffer *up = &pump->up;

    if (is_empty(up)) {
        ssize_t got = libssh2_channel_read(pump->channel, up->bytes, UP_BYTES);

        if (!moved(pump, got))
            return false;
        *up = (struct pump_buffer){up->bytes, 0, (size_t)got};
    }
    ssize_t sent = write(pump->connection->stream, up->bytes + up->start, up->end - up->start);

    if (sent > 0)
        up->start += (size_t)sent;
    return sent > 0;
}

static bool takes_input(const struct pump *pump)
{
    return is_empty(&pump->down) && evbuffer_get_length(pump->connection->unsent) == 0;
}

static bool move_down(struct pump *pump)
{
    struct pump_buffer *down = &pump->down;

    if (takes_input(pump)) {
        ssize_t got = read(pump->connection->stream, down->bytes, DOWN_BYTES);

        pump->failed |= got == 0; /* the link has closed */
        *down = (struct pump_buffer){down->bytes, 0, got > 0 ? (size_t)got : 0};
    }
    if (is_empty(down))
        return false;
    ssize_t sent =
        libssh2_channel_write(pump->channel, down->bytes + down->start, down->end - down->start);

    if (sent == LIBSSH2_ERROR_CHANNEL_CLOSED) /* the command is gone; its output still counts */
        sent = (ssize_t)(down->end - down->start);
    if (!moved(pump, sent))
        return false;
    down->start += (size_t)sent;
    return true;
}

/* Unread stderr would use up the channel's window and hide its end. */
static bool keep_stderr(struct pump *pump)
{
    char bytes[1024];
    ssize_t got = libssh2_channel_read_stderr(pump->channel, bytes, sizeof bytes);

    if (got > 0)
        tail_add(&pump->stderr_text, bytes, (size_t)got);
    return moved(pump, got);
}

/* Any call may take packets off the socket, so all are repeated until none has anything to do. */
static void move_all(struct pump *pump)
{
    for (bool busy = true; busy && !pump->failed;) {
        size_t allowance = pump->connection->allowance;

        busy = move_up(pump);
        busy |= move_down(pump);
        busy |= keep_stderr(pump);
        busy |= allowance != pump->connection->allowance;
    }
}

/* Returns whether the command has ended and all its output is passed on. */
static bool is_complete(struct pump *pump)
{
    if (!is_empty(&pump->up) || !libssh2_channel_eof(pump->channel))
        return false;
    if (!pump->at_end)
        shutdown(pump->connection->stream, SHUT_WR);
    pump->at_end = true;
    return libssh2_channel_wait_closed(pump->channel) == 0;
}

static void describe_exit(struct pump *pump, struct ending *ending)
{
    char *name = NULL;

    ending->outcome = OUTCOME_EXITED;
    ending->status = libssh2_channel_get_exit_status(pump->channel);
    libssh2_channel_get_exit_signal(pump->channel, &name, NULL, NULL, NULL, NULL, NULL);
    if (name)
        snprintf(ending->signal, sizeof ending->signal, "%s", name);
    libssh2_free(pump->connection->session, name);
    last_lines(tail_text(&pump->stderr_text), &ending->why);
}

struct pump *pump_create(struct connection *connection, LIBSSH2_CHANNEL *channel,
                         struct ending *ending)
{
    ending_set(ending, OUTCOME_FAILED,
               "the ssh connection was closed; the host or its sshd may have died");
    return xmemdup(&(struct pump){connection, channel, .up.bytes = xmalloc(UP_BYTES),
                                  .down.bytes = xmalloc(DOWN_BYTES), .ending = ending},
                   sizeof(struct pump));
}

void pump_free(struct pump *pump)
{
    free(pump->up.bytes);
    free(pump->down.bytes);
    tail_clear(&pump->stderr_text);
    free(pump);
}

struct pump_progress pump_step(struct pump *pump)
{
    pump->bytes = 0;
    move_all(pump);
    bool stalled = !is_empty(&pump->up), complete = is_complete(pump);

    if (complete)
        describe_exit(pump, pump->ending);
    return (struct pump_progress){
        .is_over = complete || pump->failed || (pump->connection->ended && !stalled),
        .bytes = pump->bytes,
        .socket_events = stalled ? 0 : POLLIN,
        .stream_events = (stalled ? POLLOUT : 0) | (takes_input(pump) ? POLLIN : 0),
    };
}
