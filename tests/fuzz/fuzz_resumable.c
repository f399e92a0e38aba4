/* The input is a series of steps, each a letter and a number; the peer's bytes follow theirs. A
 * model says what the stream must hand to its user, send to the peer and report. */
#include <event2/buffer.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transport/protocol/resumable.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    DATA = 0x80,
    RECEIVED,
    END,
    ATTACHED = -1, /* in place of a cause of detachment */
    MOST_STEPS = 64,
    MOST_FLOOD = 255 << 11,
};

/* One direction of a connection. */
struct record_reader {
    uint64_t word, data_left;
    int held;
};

struct stream_model {
    struct event_base *base;
    struct resumable *stream;
    int user, network;
    uint64_t written, confirmed, sent; /* places in what the user writes */
    uint64_t owed;                     /* all the data that the peer has sent */
    struct evbuffer *undelivered;
    struct record_reader in, out;
    bool is_resumed, was_told_resumed;
    int cause, told_cause;
};

static void on_resumed(void *owner)
{
    struct stream_model *model = owner;

    if (model->was_told_resumed)
        abort();
    model->was_told_resumed = true;
}

static void on_detached(void *owner, enum detachment cause)
{
    struct stream_model *model = owner;

    if (model->told_cause != ATTACHED)
        abort();
    model->told_cause = (int)cause;
}

static uint8_t byte_at(uint64_t offset)
{
    return (uint8_t)(offset * 2654435761U >> 13);
}

/* Returns the kind of the record that this byte completes, or -1. */
static int take_byte(struct record_reader *reader, uint8_t byte, uint64_t *number)
{
    reader->word = reader->word << 8 | byte;
    reader->held = (reader->held + 1) % 8;
    *number = reader->word & UINT64_MAX >> 8;
    return reader->held ? -1 : (int)(reader->word >> 56);
}

static void expect_record(struct stream_model *model, int kind, uint64_t number)
{
    if (kind == DATA && model->is_resumed) {
        model->in.data_left = number;
    } else if (kind == RECEIVED && number >= model->confirmed && number <= model->written) {
        model->sent = model->is_resumed ? model->sent : number;
        model->confirmed = number;
        model->is_resumed = true;
    } else if (kind >= 0) {
        model->cause = kind == END ? DETACHED_BY_END : DETACHED_BY_GARBAGE;
    }
}

static void expect(struct stream_model *model, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0, part; at < size && model->cause == ATTACHED; at += MAX(part, 1)) {
        uint64_t number;

        part = MIN(model->in.data_left, size - at);
        evbuffer_add(model->undelivered, bytes + at, part);
        model->in.data_left -= part;
        model->owed += part;
        if (part == 0) {
            int kind = take_byte(&model->in, bytes[at], &number);

            expect_record(model, kind, number);
        }
    }
}

static bool read_as_user(struct stream_model *model)
{
    static char bytes[64 << 10];
    ssize_t got = read(model->user, bytes, sizeof bytes);

    if (got <= 0)
        return false;
    if ((size_t)got > evbuffer_get_length(model->undelivered) ||
        memcmp(bytes, evbuffer_pullup(model->undelivered, got), (size_t)got) != 0)
        abort();
    evbuffer_drain(model->undelivered, (size_t)got);
    return true;
}

static bool read_as_peer(struct stream_model *model)
{
    uint8_t bytes[4096];
    ssize_t got = read(model->network, bytes, sizeof bytes);

    for (ssize_t i = 0; i < got; i++) {
        uint64_t number = 0;
        int kind = model->out.data_left ? -1 : take_byte(&model->out, bytes[i], &number);

        if (model->out.data_left && bytes[i] != byte_at(model->sent++))
            abort();
        if (kind >= 0 &&
            !(kind == DATA ? model->is_resumed : kind == RECEIVED && number <= model->owed))
            abort();
        model->out.data_left =
            kind == DATA ? number : model->out.data_left - !!model->out.data_left;
    }
    return got > 0;
}

static bool turn(struct stream_model *model)
{
    event_base_loop(model->base, EVLOOP_NONBLOCK);
    return read_as_user(model) || read_as_peer(model);
}

static void settle(struct stream_model *model)
{
    while (turn(model))
        continue;
    if (model->told_cause != model->cause || model->was_told_resumed != model->is_resumed ||
        evbuffer_get_length(model->undelivered) ||
        (model->cause == ATTACHED && model->is_resumed && model->sent != model->written))
        abort();
}

static void attach(struct stream_model *model, const uint8_t *rest, size_t size)
{
    int ends[2];

    if (model->network >= 0)
        close(model->network);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    model->network = ends[0];
    model->in = model->out = (struct record_reader){0};
    model->is_resumed = model->was_told_resumed = false;
    model->cause = model->told_cause = ATTACHED;
    expect(model, rest, size);
    resumable_attach(model->stream, ends[1], ends[1], (struct bytes){0},
                     (struct bytes){(const char *)rest, size});
}

/* The user reads only when the peer can write no more, so that its socket fills. */
static void write_as_peer(struct stream_model *model, const uint8_t *bytes, size_t size)
{
    expect(model, bytes, size);
    for (size_t at = 0; at < size && model->told_cause == ATTACHED;) {
        ssize_t written = write(model->network, bytes + at, size - at);

        if (written < 0)
            turn(model);
        at += (size_t)MAX(written, 0);
        event_base_loop(model->base, EVLOOP_NONBLOCK);
    }
}

static void write_as_user(struct stream_model *model, size_t size)
{
    uint8_t bytes[UINT8_MAX];

    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_at(model->written++);
    if (write(model->user, bytes, size) != (ssize_t)size)
        abort();
}

/* Returns how many of the bytes it has used. */
static size_t take_step(struct stream_model *model, int letter, size_t number, const uint8_t *bytes,
                        size_t size)
{
    static const uint8_t flood[MOST_FLOOD];

    size = MIN(size, number);
    switch (letter) {
    case 'a':
        attach(model, bytes, size);
        return size;
    case 'f':
        write_as_peer(model, flood, number * (MOST_FLOOD / UINT8_MAX));
        return 0;
    case 'l':
        shutdown(model->network, SHUT_WR);
        model->cause = model->cause == ATTACHED ? DETACHED_BY_LOSS : model->cause;
        return 0;
    case 'u':
        write_as_user(model, number);
        return 0;
    default:
        write_as_peer(model, bytes, size);
        return size;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct resumable_handler handler = {on_resumed, on_detached};
    struct stream_model model = {event_base_new(), .network = -1, .undelivered = evbuffer_new()};
    struct error err;

    signal(SIGPIPE, SIG_IGN);
    model.stream = resumable_open(model.base, &model.user, &handler, &model, &err);
    if (model.stream == NULL)
        abort();
    attach(&model, data, 0);
    for (size_t at = 2, step = 0; at <= size && step < MOST_STEPS; at += 2, step++) {
        at += take_step(&model, data[at - 2], data[at - 1], data + at, size - at);
        settle(&model);
    }
    resumable_close(model.stream);
    close(model.user);
    close(model.network);
    evbuffer_free(model.undelivered);
    event_base_free(model.base);
    return 0;
}
