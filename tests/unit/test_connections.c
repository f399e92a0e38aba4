/* Two daemons' tunnelled connections, with socket pairs for the ranks and a queue for the HNP. */
#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "daemon/network/connections.h"
#include "tests/unit/frame_queue.h"

enum {
    HOST_WINDOW = 64 << 10,
    FIRST_ID = 2
};

/* Host 1 and host 2. */
struct two_daemons {
    struct event_base *base;
    struct uplink uplinks[2];
    struct frame_queue sent[2];
    struct connections *all[2];
};

struct two_ranks {
    int fds[2];
};

static void start(struct two_daemons *self)
{
    signal(SIGPIPE, SIG_IGN);
    *self = (struct two_daemons){.base = event_base_new()};
    for (int i = 0; i < 2; i++) {
        self->uplinks[i].hnp = (struct peer){queue_add, .owner = &self->sent[i]};
        self->all[i] = connections_create(self->base, &self->uplinks[i]);
        connections_set_window(self->all[i], HOST_WINDOW);
    }
}

static void stop(struct two_daemons *self)
{
    for (int i = 0; i < 2; i++) {
        connections_free(self->all[i]);
        queue_clear(&self->sent[i]);
    }
    event_base_free(self->base);
}

static struct two_ranks connect_ranks(struct two_daemons *self, uint32_t id)
{
    struct two_ranks ranks;

    for (int i = 0; i < 2; i++) {
        struct connection_name name = {2 - i, id};
        int ends[2];

        assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
        assert_true(connections_add(self->all[i], name));
        assert_false(connections_add(self->all[i], name));
        connections_attach(self->all[i], name, ends[0]);
        ranks.fds[i] = ends[1];
    }
    return ranks;
}

static void relay(struct two_daemons *self, int from)
{
    struct frame frame = queue_take(&self->sent[from], 0);
    struct packet packet;
    struct error err;

    assert_true(frame.in_order && frame.rank == 2 - from);
    assert_int_equal(packet_from_frame(&frame, &packet, &err), 0);
    packet.host = 1 + from;
    connections_take(self->all[!from], &packet);
    frame_free(frame);
}

static void settle(struct two_daemons *self)
{
    for (int quiet = 0; quiet < 3; quiet++) {
        event_base_loop(self->base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
        for (int i = 0; i < 2; i++)
            for (; self->sent[i].count; quiet = 0)
                relay(self, i);
    }
}

/* Returns how many bytes the socket took. Each is the low part of its offset. */
static long fill(int fd, long offset)
{
    char bytes[4000];
    long before = offset;

    for (ssize_t size = 1; size > 0; offset += size > 0 ? size : 0) {
        for (int i = 0; i < COUNT_OF(bytes); i++)
            bytes[i] = (char)(offset + i);
        size = write(fd, bytes, sizeof bytes);
    }
    return offset - before;
}

static long drain(int fd, long offset)
{
    char bytes[4000];
    long before = offset;

    for (ssize_t size; (size = read(fd, bytes, sizeof bytes)) > 0;)
        for (ssize_t i = 0; i < size; i++)
            assert_true(bytes[i] == (char)offset++);
    return offset - before;
}

static void expect_text(int fd, const char *expected)
{
    char text[16] = "";

    assert_int_equal(read(fd, text, sizeof text - 1), strlen(expected));
    assert_string_equal(text, expected);
}

static void test_each_direction_ends_by_itself_after_its_data(void **state)
{
    struct two_daemons daemons;

    (void)state;
    start(&daemons);
    struct two_ranks ranks = connect_ranks(&daemons, FIRST_ID);

    assert_int_equal(write(ranks.fds[0], "ask", 3), 3);
    shutdown(ranks.fds[0], SHUT_WR);
    settle(&daemons);
    expect_text(ranks.fds[1], "ask");
    expect_text(ranks.fds[1], "");
    assert_int_equal(write(ranks.fds[1], "answer", 6), 6);
    close(ranks.fds[1]);
    settle(&daemons);
    expect_text(ranks.fds[0], "answer");
    expect_text(ranks.fds[0], "");
    connect_ranks(&daemons, FIRST_ID); /* both daemons have let go of the name */
    stop(&daemons);
}

static void test_a_stalled_rank_stops_only_its_sender_and_loses_nothing(void **state)
{
    struct two_daemons daemons;
    long written = 0, received = 0;

    (void)state;
    start(&daemons);
    struct two_ranks stalled = connect_ranks(&daemons, FIRST_ID),
                     other = connect_ranks(&daemons, FIRST_ID + 2);

    for (long more; (more = fill(stalled.fds[0], written)) > 0; settle(&daemons))
        assert_true((written += more) < 8 << 20);
    assert_int_equal(write(other.fds[0], "past", 4), 4);
    settle(&daemons);
    expect_text(other.fds[1], "past");
    for (long more; (more = drain(stalled.fds[1], received)) > 0; settle(&daemons))
        received += more;
    assert_int_equal(received, written);
    stop(&daemons);
}

static void test_all_connections_to_a_host_share_one_window(void **state)
{
    struct two_daemons daemons;
    struct two_ranks ranks[20];
    long written[COUNT_OF(ranks)], received[COUNT_OF(ranks)] = {0}, most_queued = 0;

    (void)state;
    start(&daemons);
    for (int i = 0; i < COUNT_OF(ranks); i++) {
        ranks[i] = connect_ranks(&daemons, FIRST_ID + 2 * i);
        written[i] = fill(ranks[i].fds[0], 0);
    }
    for (int round = 0; round < 1000; round++) {
        long queued = 0;

        for (int turn = 0; turn < 3; turn++)
            event_base_loop(daemons.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
        for (; daemons.sent[0].count; relay(&daemons, 0))
            queued += (long)daemons.sent[0].frames[0].data.size;
        while (daemons.sent[1].count)
            relay(&daemons, 1);
        for (int i = 0; i < COUNT_OF(ranks); i++)
            received[i] += drain(ranks[i].fds[1], received[i]);
        most_queued = queued > most_queued ? queued : most_queued;
    }
    assert_int_equal(most_queued, HOST_WINDOW);
    assert_memory_equal(received, written, sizeof written);
    stop(&daemons);
}

static void test_a_lost_host_and_data_beyond_the_credit_end_the_connection(void **state)
{
    static char flood[65 << 20]; /* more than even a flush may send */
    const struct packet packets[] = {
        {PACKET_GONE, FRAME_TUNNEL, .host = 2},
        {PACKET_DATA, FRAME_TUNNEL, FIRST_ID, .host = 2, .data = {flood, sizeof flood}},
    };

    (void)state;
    for (int i = 0; i < COUNT_OF(packets); i++) {
        struct two_daemons daemons;

        start(&daemons);
        struct two_ranks ranks = connect_ranks(&daemons, FIRST_ID);

        connections_take(daemons.all[0], &packets[i]);
        expect_text(ranks.fds[0], "");
        assert_true(write(ranks.fds[0], "x", 1) < 0 && errno == EPIPE);
        stop(&daemons);
    }
}

static void test_a_host_that_leaves_delivers_all_that_its_rank_wrote(void **state)
{
    struct two_daemons daemons;
    long written = 0, received = 0;

    (void)state;
    start(&daemons);
    struct two_ranks ranks = connect_ranks(&daemons, FIRST_ID);

    for (long more; (more = fill(ranks.fds[0], written)) > 0; settle(&daemons))
        written += more;
    close(ranks.fds[0]);
    connections_flush(daemons.all[0]);
    settle(&daemons);
    connections_take(daemons.all[1], &(struct packet){PACKET_GONE, FRAME_TUNNEL, .host = 1});
    assert_true(connections_add(daemons.all[1], (struct connection_name){1, FIRST_ID}));
    for (long more; (more = drain(ranks.fds[1], received)) > 0; settle(&daemons))
        received += more;
    assert_int_equal(received, written);
    expect_text(ranks.fds[1], "");
    stop(&daemons);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_direction_ends_by_itself_after_its_data),
        cmocka_unit_test(test_a_stalled_rank_stops_only_its_sender_and_loses_nothing),
        cmocka_unit_test(test_all_connections_to_a_host_share_one_window),
        cmocka_unit_test(test_a_lost_host_and_data_beyond_the_credit_end_the_connection),
        cmocka_unit_test(test_a_host_that_leaves_delivers_all_that_its_rank_wrote),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
