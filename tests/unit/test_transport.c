/* Frames, messages, layouts, and the order in which a wire sends. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "transport/protocol/layout.h"
#include "transport/protocol/shared_bytes.h"
#include "transport/protocol/wire.h"
#include "transport/remote/tail.h"
#include "util/alloc.h"
#include "util/limits.h"

static int decode(const char *json, struct message *message, struct error *err)
{
    return message_from_frame(&(struct frame){.kind = FRAME_MESSAGE, .head = {json, strlen(json)}},
                              message, err);
}

static void test_any_bytes_survive_and_text_stays_text(void **state)
{
    char every_byte[256] = {0};
    char *words[] = {"", "gr\xc3\xbc\xc3\x9f \"x\"\n", every_byte};
    struct message sent = {.type = MSG_RUN, .run = {.name = "n", .env = {words, 3}}}, got;
    struct frame frame;
    struct error err;

    (void)state;
    for (int i = 0; i < 255; i++)
        every_byte[i] = (char)(i + 1);
    char *json = message_to_frame(&sent, 7, &frame);
    assert_non_null(strstr(json, "gr\xc3\xbc\xc3\x9f"));
    assert_int_equal(message_from_frame(&frame, &got, &err), 0);
    assert_int_equal(got.run.env.count, 3);
    for (int i = 0; i < 3; i++)
        assert_string_equal(got.run.env.items[i], words[i]);
    assert_null(got.run.pmix_library);
    message_release(&got);
    free(json);
}

static void test_the_plans_fixed_fields(void **state)
{
    struct plan_rank procs[] = {{.cpus = "0-1,8-9"}, {.rank = 1, .local_rank = 1, .node_rank = 1}};
    char *json = message_to_frame(
        &(struct message){.type = MSG_PLAN, .plan = {1, 1, "n1", procs, .rank_count = 2}}, 0,
        &(struct frame){0});

    (void)state;
    assert_string_equal(
        json,
        "{\"type\":\"plan\",\"version\":1,\"job\":1,\"host\":\"n1\",\"procs\":["
        "{\"rank\":0,\"app\":0,\"local_rank\":0,\"node_rank\":0,\"cpus\":\"0-1,8-9\"},"
        "{\"rank\":1,\"app\":0,\"local_rank\":1,\"node_rank\":1,\"cpus\":null}],\"yield\":false}");
    free(json);
}

static void test_bad_messages_are_refused_by_name(void **state)
{
    const char *cases[][2] = {
        {"{", "not JSON"},
        {"[]", "no known type"},
        {"{\"type\":\"reboot\"}", "no known type"},
        {"{\"type\":\"kill\",\"reply\":0}", "no known type"},
        {"{\"type\":\"dial\",\"reply\":0,\"outcomes\":[{\"result\":9}]}", "\"outcomes\""},
        {"{\"type\":\"hello\",\"version\":1}", "it is muster of an earlier release, but this is"},
        {"{\"type\":\"hello\",\"release\":\"9+f\"}", "it is muster 9+f, but this is"},
        {"{\"type\":\"rank\",\"rank\":-1}", "\"rank\""},
        {"{\"type\":\"rank\",\"state\":5}", "\"state\""},
        {"{\"type\":\"rank\",\"job\":4294967297}", "\"job\""},
        {"{\"type\":\"forget\"}", "\"text\""},
        {"{\"type\":\"forget\",\"text\":{\"hex\":\"4100\"}}", "\"text\""},
        {"{\"type\":\"spawn\",\"cwd\":\"/\",\"apps\":[{\"argv\":[]}]}", "\"apps\""},
    };
    struct message message;
    struct error err;

    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(decode(cases[i][0], &message, &err), -1);
        assert_non_null(strstr(err.text, cases[i][1]));
    }
    char *deep = memset(xcalloc(100001, 1), '[', 100000);
    assert_int_equal(decode(deep, &message, &err), -1);
    free(deep);
}

static void test_an_oversized_frame_is_refused_from_its_header(void **state)
{
    unsigned char header[FRAME_HEADER_SIZE];
    struct frame frame = {
        .kind = FRAME_STDOUT, .rank = -2, .head.size = 1, .data.size = LIMIT_FRAME_BYTES - 1};
    struct error err;

    (void)state;
    frame_write_header(&frame, header);
    assert_int_equal(frame_read_header(header, &frame, &err), 0);
    assert_int_equal(frame.rank, -2);
    frame.data.size++;
    frame_write_header(&frame, header);
    assert_int_equal(frame_read_header(header, &frame, &err), -1);
}

static int round_trip(const int *hosts, int size, int host_count)
{
    struct ints layout;

    layout_encode(hosts, size, &layout);
    int *back = layout_expand(&layout, size, host_count);
    assert_non_null(back);
    assert_memory_equal(back, hosts, (size_t)size * sizeof *hosts);
    assert_null(layout_expand(&layout, size + 1, host_count));
    free(back);
    free(layout.items);
    return layout.count / LAYOUT_BLOCK;
}

static void test_layouts_follow_the_pattern_not_the_size(void **state)
{
    enum {
        SIZE = 8000
    };
    int hosts[SIZE];
    unsigned seed = 1;

    (void)state;
    for (int rank = 0; rank < SIZE; rank++)
        hosts[rank] = rank / 8;
    assert_int_equal(round_trip(hosts, SIZE, 1000), 1);
    for (int rank = 0; rank < SIZE; rank++)
        hosts[rank] = rank % 1000;
    assert_int_equal(round_trip(hosts, SIZE, 1000), 1);
    assert_int_equal(round_trip(hosts, SIZE - 3, 1000), 2);
    for (int rank = 0; rank < SIZE; rank++)
        hosts[rank] = rand_r(&seed) % 3;
    round_trip(hosts, SIZE, 3);
    assert_null(layout_expand(&(struct ints){(int[]){1, 2, 1, 1}, 4}, 2, 2));
}

static void note_frame(void *order, const struct frame *frame)
{
    *strchr(order, 0) = frame->kind != FRAME_MESSAGE ? 'o' : frame->in_order ? 'D' : 'K';
}

static void note_close(void *order, const char *why)
{
    (void)why;
    *strchr(order, 0) = 'X';
}

static void test_control_passes_queued_output_but_done_does_not(void **state)
{
    static const struct wire_handler handler = {note_frame, note_close};
    struct event_base *base = event_base_new();
    char order[8] = "", *block = xcalloc(1, 1 << 20);
    int ends[2];

    (void)state;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct wire *sender = wire_open(base, ends[0], ends[0], &handler, order);
    struct wire *receiver = wire_open(base, ends[1], ends[1], &handler, order);
    for (int i = 0; i < 3; i++)
        wire_send(sender, &(struct frame){
                              .kind = FRAME_STDOUT, .in_order = true, .data = {block, 1 << 20}});
    event_base_loop(base, EVLOOP_ONCE);
    wire_send_message(sender, 1, &(struct message){.type = MSG_DONE});
    wire_send_message(sender, 1, &(struct message){.type = MSG_KILL});
    while (strlen(order) < 5 && !strchr(order, 'X'))
        event_base_loop(base, EVLOOP_ONCE);
    assert_string_equal(order, "oKooD");
    wire_close(sender);
    wire_close(receiver);
    event_base_free(base);
    free(block);
}

static void note_data(void *out, const struct frame *frame)
{
    fprintf(out, "[%.*s]", (int)frame->data.size, frame->data.start);
}

static void note_why(void *out, const char *why)
{
    fputs(why ? why : "closed", out);
}

/* Feeds a wire `first` bytes put back, and the rest in pieces of `step`. Returns what it made of
 * them. */
static char *receive(struct bytes stream, size_t first, size_t step)
{
    static const struct wire_handler handler = {note_data, note_why};
    struct event_base *base = event_base_new();
    struct text text;
    int ends[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct wire *wire = wire_open(base, ends[0], ends[0], &handler, text_open(&text));
    wire_unread(wire, (struct bytes){stream.start, first});
    for (size_t at = first; at < stream.size; at += step) {
        assert_true(write(ends[1], stream.start + at, MIN(step, stream.size - at)) > 0);
        event_base_loop(base, EVLOOP_NONBLOCK);
    }
    close(ends[1]);
    event_base_dispatch(base);
    wire_close(wire);
    event_base_free(base);
    return text_close(&text);
}

static void test_frames_survive_however_the_stream_is_cut(void **state)
{
    const char *parts[] = {"one", "", "a longer one than any header is"};
    struct text stream;
    FILE *out = text_open(&stream);

    (void)state;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        unsigned char header[FRAME_HEADER_SIZE];

        frame_write_header(&(struct frame){.kind = FRAME_STDOUT, .data.size = strlen(parts[i])},
                           header);
        fwrite(header, sizeof header, 1, out);
        fputs(parts[i], out);
    }
    char *bytes = text_close(&stream);
    for (size_t first = 0; first < stream.size; first++) {
        for (size_t step = 1; step <= stream.size; step += 6) {
            char *whole = receive((struct bytes){bytes, stream.size}, first, step);
            char *cut = receive((struct bytes){bytes, stream.size - 1}, first, step);

            assert_string_equal(whole, "[one][][a longer one than any header is]closed");
            assert_string_equal(cut, "[one][]it ended within a frame");
            free(whole);
            free(cut);
        }
    }
    free(bytes);
}

static void test_a_pair_delivers_from_the_loop_what_was_sent_before_the_close(void **state)
{
    static const struct wire_handler handler = {note_data, note_why};
    struct event_base *base = event_base_new();
    struct shared_bytes *shared = shared_bytes_take(xstrdup("two"), 3);
    char changing[] = "one";
    struct wire *ends[2];
    struct text text;

    (void)state;
    wire_open_pair(base, ends);
    wire_set_handler(ends[1], &handler, text_open(&text));
    wire_send(ends[0], &(struct frame){.data = {changing, 3}});
    wire_send(ends[0], &(struct frame){.data = {shared->start, 3}, .shared = shared});
    wire_send(ends[1], &(struct frame){.data = {shared->start, 3}, .shared = shared});
    changing[0] = 'x';
    wire_close(ends[0]);
    wire_send(ends[1], &(struct frame){.data = {shared->start, 3}, .shared = shared});
    assert_int_equal(ftell(text.file), 0);
    event_base_dispatch(base);
    assert_string_equal(text_close(&text), "[one][two]closed");
    assert_int_equal(shared->holders, 1);
    shared_bytes_release(shared);
    wire_close(ends[1]);
    event_base_free(base);
    free(text.bytes);
}

static void keep_data(void *kept, const struct frame *frame)
{
    assert_true(frame->shared || frame->data.size < 50000);
    shared_bytes_append(kept, frame->data, frame->shared);
}

static void test_the_data_of_large_frames_can_be_kept_without_a_copy(void **state)
{
    static const struct wire_handler handler = {keep_data, NULL};
    static const size_t sizes[] = {300000, 70000, 5, 20000, 0, 100000, 100000, 3};
    struct event_base *base = event_base_new();
    struct evbuffer *kept = evbuffer_new();
    CLEANUP_FREE char *bytes = xmalloc(1 << 20);
    size_t total = 0;
    int ends[2];

    (void)state;
    for (int i = 0; i < 1 << 20; i++)
        bytes[i] = (char)(i % 251);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct wire *sender = wire_open(base, ends[0], ends[0], &handler, NULL);
    struct wire *receiver = wire_open(base, ends[1], ends[1], &handler, kept);

    for (int i = 0; i < COUNT_OF(sizes); total += sizes[i++])
        wire_send(sender, &(struct frame){.in_order = true, .data = {bytes + total, sizes[i]}});
    while (evbuffer_get_length(kept) < total)
        event_base_loop(base, EVLOOP_ONCE);
    wire_close(sender);
    wire_close(receiver);
    assert_memory_equal(evbuffer_pullup(kept, -1), bytes, total);
    evbuffer_free(kept);
    event_base_free(base);
}

/* Scanning all of it for each line would let a noisy login hold up the HNP's loop. */
static void test_a_tail_keeps_its_end_and_scrubs_only_what_is_new(void **state)
{
    struct tail tail = {0};

    (void)state;
    for (int i = 0; i < 3000; i++)
        tail_add(&tail, "y\n", 2);
    tail.text[tail.size - 1] = '\a';
    tail_add(&tail, "\033[m\r", 4);
    assert_int_equal(strlen(tail_text(&tail)), 4096);
    assert_string_equal(tail_text(&tail) + 4088, "y\ny\a [m\n");
    tail_clear(&tail);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_bytes_survive_and_text_stays_text),
        cmocka_unit_test(test_the_plans_fixed_fields),
        cmocka_unit_test(test_bad_messages_are_refused_by_name),
        cmocka_unit_test(test_an_oversized_frame_is_refused_from_its_header),
        cmocka_unit_test(test_layouts_follow_the_pattern_not_the_size),
        cmocka_unit_test(test_frames_survive_however_the_stream_is_cut),
        cmocka_unit_test(test_control_passes_queued_output_but_done_does_not),
        cmocka_unit_test(test_a_pair_delivers_from_the_loop_what_was_sent_before_the_close),
        cmocka_unit_test(test_the_data_of_large_frames_can_be_kept_without_a_copy),
        cmocka_unit_test(test_a_tail_keeps_its_end_and_scrubs_only_what_is_new),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
