/* A stream between two ends, under any order of events that a wire allows. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#include "tests/unit/frame_queue.h"
#include "transport/protocol/stream.h"

#undef fail
#include <cmocka.h>

enum {
    SEEDS = 3000,
    STEPS = 600,
    LARGEST_WINDOW = 200,
    LONGEST_LINE = 900,
};

struct long_line {
    long end, size; /* `end` counts what the writer has been charged */
};

struct stream_end {
    struct stream_pair *pair;
    struct stream_end *other;
    struct peer peer;
    struct stream stream;
    struct frame_queue sent;
    long total, next_size;  /* it is to write so many bytes, and so many in its next packet */
    long written, received; /* bytes */
    long charged, consumed; /* credit */
    struct long_line lines[STEPS];
    int line_count;
    int endings; /* how often its handler has been told that the stream is over */
    bool has_left;
};

struct stream_pair {
    unsigned seed, random;
    struct stream_end ends[2];
    struct stream_terms terms;
    bool has_faults, has_long_lines, is_cut;
};

#define expect(pair, condition, promise)                                                           \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %u: %s", (pair)->seed, promise);                                        \
    } while (0)

static long pick(struct stream_pair *pair, long bound)
{
    return rand_r(&pair->random) % bound;
}

static char byte_at(long offset)
{
    return (char)(offset * 31 + offset / 251);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct stream_end *self = owner;
    bool is_over = packet->type == PACKET_CLOSE || packet->type == PACKET_GONE;

    expect(self->pair, self->endings == 0 && !self->has_left, "nothing follows the close");
    for (size_t i = 0; packet->type == PACKET_DATA && i < packet->data.size; i++)
        expect(self->pair, packet->data.start[i] == byte_at(self->received++),
               "bytes keep their order");
    if (packet->type == PACKET_END || packet->type == PACKET_CLOSE)
        expect(self->pair, self->received == self->other->written, "an end follows all the data");
    self->endings += is_over;
}

static void write_next(struct stream_end *self)
{
    struct stream_pair *pair = self->pair;
    char bytes[LONGEST_LINE];

    if (self->written == self->total)
        stream_end(&self->stream);
    if (self->next_size == 0)
        self->next_size = pair->has_long_lines && pick(pair, 8) == 0 ? 1 + pick(pair, LONGEST_LINE)
                                                                     : 1 + pick(pair, 40);
    long size = MIN(self->next_size, self->total - self->written);

    if (!pair->has_long_lines)
        size = MIN(size, stream_room(&self->stream));
    if (size == 0 || !stream_is_open(&self->stream))
        return;
    if (!stream_fits(&self->stream, (size_t)size)) {
        if (pair->has_long_lines)
            stream_reserve(&self->stream, (size_t)size);
        return;
    }
    for (long i = 0; i < size; i++)
        bytes[i] = byte_at(self->written++);
    self->charged += MAX(size, pair->terms.least_charge);
    self->next_size = 0;
    stream_write(&self->stream, (struct bytes){bytes, (size_t)size});
}

/* The oldest frame, or the oldest of those that may pass the others. */
static void deliver(struct stream_end *from, bool passes)
{
    struct packet packet;
    struct error err;
    int index = 0;

    while (passes && index < from->sent.count && from->sent.frames[index].in_order)
        index++;
    if (index == from->sent.count || from->pair->is_cut)
        return;
    struct frame frame = queue_take(&from->sent, index);

    assert_int_equal(packet_from_frame(&frame, &packet, &err), 0);
    expect(from->pair, stream_dispatch(&from->other->peer, &packet, &err) == 0, err.text);
    frame_free(frame);
}

static void consume(struct stream_end *self, bool all)
{
    long unit = MAX(self->pair->terms.least_charge, 1), units = self->stream.unread / unit;
    long size = unit * (all ? units : pick(self->pair, units + 1));

    self->consumed += size;
    stream_consume(&self->stream, size);
}

static void grant_reservation(struct stream_end *self)
{
    struct stream_end *writer = self->other;

    if (self->stream.wanted == 0 || !stream_is_open(&self->stream))
        return;
    writer->lines[writer->line_count++] =
        (struct long_line){writer->charged + self->stream.wanted, self->stream.wanted};
    stream_grant_reservation(&self->stream);
}

static long pick_window(struct stream_pair *pair)
{
    long unit = MAX(pair->terms.least_charge, 1);

    return unit * pick(pair, LARGEST_WINDOW / unit + 1);
}

static void fault(struct stream_end *self)
{
    if (pick(self->pair, 2)) {
        self->has_left |= stream_is_open(&self->stream);
        stream_close(&self->stream, 1, "no more");
        return;
    }
    self->pair->is_cut = true;
    stream_fail_all(&self->peer, pick(self->pair, 2));
    stream_fail_all(&self->other->peer, false);
}

static void expect_bounded(const struct stream_end *writer)
{
    long bound = LARGEST_WINDOW + writer->pair->terms.overdraft;

    for (int i = 0; i < writer->line_count; i++)
        bound += writer->lines[i].end > writer->other->consumed ? writer->lines[i].size : 0;
    expect(writer->pair, writer->charged - writer->other->consumed <= bound,
           "what is on its way or unread stays within the window");
}

/* `stalled` is the one kind of step that does not happen for now. */
static void step(struct stream_pair *pair, long stalled)
{
    struct stream_end *self = &pair->ends[pick(pair, 2)];
    long kind = pick(pair, 7);

    if (kind == stalled)
        return;
    if (kind <= 1)
        write_next(self);
    else if (kind <= 3)
        deliver(self, kind == 3);
    else if (kind == 4)
        consume(self, false);
    else if (kind == 5)
        grant_reservation(self);
    else if (pick(pair, 10) == 0)
        stream_set_window(&self->stream, pick_window(pair));
    else if (pair->has_faults && pick(pair, 60) == 0)
        fault(self);
    expect_bounded(self);
}

/* With nothing stalled any more, no credit may be missing. */
static void finish(struct stream_pair *pair)
{
    for (int round = 0; round < 4 * STEPS; round++) {
        struct stream_end *self = &pair->ends[round % 2];

        if (self->stream.window == 0)
            stream_set_window(&self->stream, MAX(pair->terms.least_charge, 20));
        write_next(self);
        while (self->sent.count && !pair->is_cut)
            deliver(self, false);
        consume(self, true);
        grant_reservation(self);
        expect_bounded(self);
    }
}

static void open_pair(struct stream_pair *pair, unsigned seed)
{
    *pair =
        (struct stream_pair){seed, seed, .has_faults = seed % 3 == 0, .has_long_lines = seed % 2};
    pair->terms = (struct stream_terms){FRAME_FILES, .id = seed, .confirms_all = pick(pair, 2)};
    if (pair->has_long_lines)
        pair->terms.overdraft = pick(pair, 100);
    else if (pick(pair, 2))
        pair->terms.least_charge = 40;
    pair->terms.window = pick_window(pair);
    for (int i = 0; i < 2; i++) {
        struct stream_end *self = &pair->ends[i];

        *self = (struct stream_end){
            pair, &pair->ends[!i], {queue_add, .owner = &self->sent}, .total = pick(pair, 1000)};
        stream_open(&self->stream, &self->peer, pair->terms, on_packet, self);
    }
}

static void test_any_order_stall_or_loss_delivers_a_prefix_within_the_bound(void **state)
{
    struct stream_pair *pair = xmalloc(sizeof *pair);
    int whole = 0, cut_short = 0, long_lines = 0;

    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        open_pair(pair, seed);
        for (long i = 0, stalled = -1; i < STEPS; i++) {
            stalled = i % 50 ? stalled : pick(pair, 10);
            step(pair, stalled);
        }
        finish(pair);
        for (struct stream_end *self = pair->ends; self < pair->ends + 2; self++) {
            bool is_whole = self->received == self->other->total && self->stream.got_end;

            expect(pair, is_whole || self->has_left || self->endings == 1,
                   "an end gets all the bytes, or hears once that it will not");
            expect(pair, is_whole || pair->has_faults, "only a fault loses bytes");
            whole += is_whole;
            cut_short += !is_whole && self->received > 0;
            long_lines += self->line_count;
            queue_clear(&self->sent);
        }
    }
    free(pair);
    assert_true(whole > SEEDS && cut_short > SEEDS / 20 && long_lines > SEEDS);
}

static void test_a_packet_that_breaks_the_terms_is_refused(void **state)
{
    static const char bytes[16];
    const struct packet end = {PACKET_END, .kind = FRAME_STDOUT},
                        byte = {PACKET_DATA, FRAME_STDOUT, .data = {bytes, 1}};
    const struct packet cases[][2] = {
        {{PACKET_DATA, FRAME_STDOUT, .data = {bytes, 15}}, byte},
        {end, byte},
        {end, end},
        {byte, {PACKET_GONE, .kind = FRAME_STDOUT}},
        {byte, {PACKET_RESERVE, FRAME_STDOUT, .value = UINT32_MAX}},
    };
    struct error err;

    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct peer peer = {0};
        struct stream stream = {0};

        stream_open(&stream, &peer, (struct stream_terms){FRAME_STDOUT, 0, 10, .overdraft = 5},
                    NULL, NULL);
        assert_int_equal(stream_dispatch(&peer, &cases[i][0], &err), 0);
        assert_int_equal(stream_dispatch(&peer, &cases[i][1], &err), -1);
    }
}

static void test_a_stream_that_is_opened_anew_gets_none_of_the_old_packets(void **state)
{
    struct packet packet = {PACKET_DATA, FRAME_STDIN, 1, .data = {"old", 3}};
    struct peer peer = {0};
    struct stream stream = {0};
    struct error err;

    (void)state;
    stream_open(&stream, &peer, keeper_stdin_terms(1), NULL, NULL);
    stream_open(&stream, &peer, keeper_stdin_terms(2), NULL, NULL);
    assert_int_equal(stream_dispatch(&peer, &packet, &err), 0);
    assert_int_equal(stream.unread, 0);
    packet.stream = 2;
    assert_int_equal(stream_dispatch(&peer, &packet, &err), 0);
    assert_int_equal(stream.unread, 3);
}

/* Or it could pass the start of the host's next keeper, and close that one's output. */
static void test_a_readers_close_does_not_wait_behind_data(void **state)
{
    struct frame_queue sent = {0};
    struct peer peer = {queue_add, .owner = &sent};
    struct stream stream = {0};

    (void)state;
    stream_open(&stream, &peer, keeper_output_terms(FRAME_STDOUT, 4096), NULL, NULL);
    stream_fail_all(&peer, true);
    assert_true(sent.count == 1 && !sent.frames[0].in_order);
    queue_clear(&sent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_order_stall_or_loss_delivers_a_prefix_within_the_bound),
        cmocka_unit_test(test_a_packet_that_breaks_the_terms_is_refused),
        cmocka_unit_test(test_a_stream_that_is_opened_anew_gets_none_of_the_old_packets),
        cmocka_unit_test(test_a_readers_close_does_not_wait_behind_data),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
