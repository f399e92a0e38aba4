/* A keeper's ends of the streams of files: preloads that come in, and results that go home. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "keeper/files/receiver.h"
#include "keeper/files/results.h"
#include "ship/archive/packer.h"
#include "tests/unit/frame_queue.h"
#include "tests/unit/made_files.h"

struct made_keeper {
    struct local_run run;
    struct uplink uplink;
    struct frame_queue sent;
    struct receiver receiver;
};

static void start(struct made_keeper *self, const char *work)
{
    struct run_message spec = {
        .name = "run", .tmpdir = test_folder, .collects = true, .work = work};

    *self = (struct made_keeper){.run = {.uplink = &self->uplink, .files = run_files_create()},
                                 .receiver.run = &self->run};
    self->uplink.hnp = (struct peer){queue_add, .owner = &self->sent};
    run_files_begin(self->run.files, &spec);
}

static void stop(struct made_keeper *self)
{
    receiver_clear(&self->receiver);
    run_files_clear(self->run.files);
    run_files_unlock(self->run.files);
    run_files_free(self->run.files);
    queue_clear(&self->sent);
}

static void tell(struct made_keeper *self, struct packet packet)
{
    struct error err;

    packet.kind = FRAME_FILES;
    assert_int_equal(stream_dispatch(&self->uplink.hnp, &packet, &err), 0);
}

/* Its data lasts until the end of the test. */
static struct packet expect_packet(struct made_keeper *self, enum packet_type type)
{
    struct packet packet;
    struct error err;

    assert_true(self->sent.count > 0);
    struct frame frame = queue_take(&self->sent, 0);

    scrap((char *)frame.head.start);
    scrap((char *)frame.data.start);
    assert_int_equal(packet_from_frame(&frame, &packet, &err), 0);
    assert_int_equal(packet.type, type);
    return packet;
}

/* Has a rank write a file, and the keeper send it. Returns the one piece. */
static struct packet send_result(struct made_keeper *self, struct results **results)
{
    struct error err;

    start(self, "a");
    assert_int_equal(run_files_make_work(self->run.files, &err), 0);
    put("muster-work.a/out/sum", "42");
    *results = results_begin(&self->run);
    expect_packet(self, PACKET_OPEN);
    assert_int_equal(self->sent.count, 0); /* until it is this host's turn */
    tell(self, (struct packet){PACKET_CREDIT, .value = PIECE_BYTES});
    struct packet piece = expect_packet(self, PACKET_DATA);

    expect_packet(self, PACKET_END);
    assert_false(results_are_settled(*results));
    return piece;
}

static void test_results_are_deleted_only_once_the_hnp_has_stored_them(void **state)
{
    (void)state;
    for (uint32_t status = 0; status <= 1; status++) {
        struct made_keeper keeper;
        struct results *results;

        send_result(&keeper, &results);
        tell(&keeper, (struct packet){PACKET_CLOSE, .value = status});
        assert_true(results_are_settled(results));
        results_free(results);
        stop(&keeper);
        assert_int_equal(access("muster-work.a/out/sum", F_OK) == 0, status != 0);
    }
}

static void test_preloads_are_confirmed_only_if_they_are_whole(void **state)
{
    struct made_keeper sender, keeper;
    struct results *results;
    struct bytes piece = send_result(&sender, &results).data;

    (void)state;
    for (int is_whole = 0; is_whole <= 1; is_whole++) {
        start(&keeper, "b");
        receiver_open(&keeper.receiver, &(struct packet){PACKET_OPEN, FRAME_FILES, 7, .value = 1});
        tell(&keeper, (struct packet){PACKET_DATA, .stream = 7,
                                      .data = {piece.start, piece.size - !is_whole}});
        assert_int_equal(expect_packet(&keeper, PACKET_CREDIT).value, PIECE_BYTES);
        tell(&keeper, (struct packet){PACKET_END, .stream = 7});
        struct packet close = expect_packet(&keeper, PACKET_CLOSE);

        assert_int_equal(close.value, !is_whole);
        if (is_whole)
            assert_string_equal(content_of("muster-work.b/out/sum"), "42");
        else
            assert_non_null(memmem(close.data.start, close.data.size, "cut off", 7));
        assert_false(results_exist(keeper.run.files));
        stop(&keeper);
    }
    results_free(results);
    stop(&sender);
}

static void test_files_for_a_job_that_was_not_offered_are_refused(void **state)
{
    struct made_keeper keeper;

    (void)state;
    start(&keeper, "a");
    receiver_open(&keeper.receiver, &(struct packet){PACKET_OPEN, FRAME_FILES, 7, 1, .job = 3});
    tell(&keeper, (struct packet){PACKET_DATA, .stream = 7, .data = {"x", 1}});
    assert_int_equal(expect_packet(&keeper, PACKET_CLOSE).value, 1);
    tell(&keeper, (struct packet){PACKET_END, .stream = 7});
    assert_int_equal(keeper.sent.count, 0);
    stop(&keeper);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(test_results_are_deleted_only_once_the_hnp_has_stored_them),
        IN_FOLDER(test_preloads_are_confirmed_only_if_they_are_whole),
        IN_FOLDER(test_files_for_a_job_that_was_not_offered_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
