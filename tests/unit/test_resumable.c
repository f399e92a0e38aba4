/* Two ends of a resumable stream, joined by a network that delivers in random pieces and breaks. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "transport/protocol/resumable.h"

enum {
    TOTAL = 6 << 20,
    PIECE = 40000,
    SEEDS = 10
};

struct end {
    struct resumable *stream;
    int user, network;
    size_t written, read;
    int cause; /* of the last detachment; -1 for none */
};

static void on_resumed(void *end)
{
    ((struct end *)end)->cause = -1;
}

static void on_detached(void *end, enum detachment cause)
{
    ((struct end *)end)->cause = (int)cause;
}

static char byte_at(size_t offset)
{
    return (char)(offset * 2654435761U >> 13);
}

static size_t some(unsigned *seed)
{
    return 1 + (size_t)rand_r(seed) % (rand_r(seed) % 2 ? PIECE : 12);
}

static void open_end(struct end *end, struct event_base *base)
{
    static const struct resumable_handler handler = {on_resumed, on_detached};
    struct error err;

    *end = (struct end){.network = -1, .cause = -1};
    end->stream = resumable_open(base, &end->user, &handler, end, &err);
    assert_non_null(end->stream);
}

static void close_end(struct end *end)
{
    resumable_close(end->stream);
    close(end->user);
    close(end->network);
}

/* What was in flight is lost. */
static void reconnect(struct end *end)
{
    int pair[2];

    close(end->network);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    end->network = pair[0];
    resumable_attach(end->stream, pair[1], pair[1], (struct bytes){0}, (struct bytes){0});
}

static bool write_some(struct end *end, size_t size)
{
    char bytes[PIECE];

    size = size < TOTAL - end->written ? size : TOTAL - end->written;
    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_at(end->written + i);
    ssize_t written = write(end->user, bytes, size);

    end->written += written > 0 ? (size_t)written : 0;
    return written > 0;
}

static void read_some(struct end *end, size_t size)
{
    char bytes[PIECE];
    ssize_t got = read(end->user, bytes, size);

    for (ssize_t i = 0; i < got; i++)
        if (bytes[i] != byte_at(end->read++))
            assert_int_equal(bytes[i], byte_at(end->read - 1));
}

static void carry_some(const struct end *from, const struct end *to, size_t size)
{
    char bytes[PIECE];
    ssize_t got = recv(from->network, bytes, size, MSG_PEEK);
    ssize_t sent = got > 0 ? write(to->network, bytes, (size_t)got) : 0;

    if (sent > 0)
        assert_int_equal(read(from->network, bytes, (size_t)sent), sent);
}

static void turn(struct event_base *base)
{
    event_base_loop(base, EVLOOP_NONBLOCK);
}

static void exchange(struct event_base *base, unsigned seed)
{
    struct end ends[2];

    open_end(&ends[0], base);
    open_end(&ends[1], base);
    for (int step = 0; ends[0].read < TOTAL || ends[1].read < TOTAL; step++) {
        int one = rand_r(&seed) % 2;

        assert_true(step < 1000000);
        if (step == 0 || rand_r(&seed) % 40 == 0) {
            reconnect(&ends[0]);
            reconnect(&ends[1]);
        }
        write_some(&ends[one], some(&seed));
        carry_some(&ends[one], &ends[!one], some(&seed));
        read_some(&ends[!one], some(&seed));
        turn(base);
        assert_int_equal(ends[one].cause, -1);
    }
    assert_int_equal(ends[0].read + ends[1].read, 2 * TOTAL);
    close_end(&ends[0]);
    close_end(&ends[1]);
}

static void no_byte_is_lost_or_doubled(void **state)
{
    struct event_base *base = event_base_new();

    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++)
        exchange(base, seed);
    event_base_free(base);
}

static void a_writer_waits_while_there_is_no_connection(void **state)
{
    struct event_base *base = event_base_new();
    struct end end;

    (void)state;
    open_end(&end, base);
    while (write_some(&end, PIECE))
        turn(base);
    assert_in_range(end.written, 1 << 20, 2 << 20);
    close_end(&end);
    event_base_free(base);
}

static void a_claim_to_unsent_bytes_is_garbage(void **state)
{
    struct event_base *base = event_base_new();
    struct end end;

    (void)state;
    open_end(&end, base);
    reconnect(&end);
    assert_int_equal(write(end.network, "\x81\0\0\0\0\0\0\1", 8), 8);
    turn(base);
    assert_int_equal(end.cause, DETACHED_BY_GARBAGE);
    close_end(&end);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_byte_is_lost_or_doubled),
        cmocka_unit_test(a_writer_waits_while_there_is_no_connection),
        cmocka_unit_test(a_claim_to_unsent_bytes_is_garbage),
    };

    signal(SIGPIPE, SIG_IGN);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
