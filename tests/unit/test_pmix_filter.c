#include "tests/unit/mapper_support.h"

#include "keeper/pmix/encoding.h"
#include "keeper/pmix/filter.h"

#define BYTES(text) ((struct bytes){text, sizeof(text) - 1})

/* The bodies of a fence over ranks 0 and 200 of job "j", up to its members, and those members. */
#define COMPACT(size, count) "\2\3\2" size count
#define COMPACT_0 "\4j\0\0"
#define COMPACT_200 "\4j\0\310\1"
#define WIDE(count) "\0\0\0\1\3\0\0\0\1\0\17\0\0\0\0\0\0\0" count "\0\0\0" count
#define WIDE_0 "\0\0\0\2j\0\0\0\0\0"
#define WIDE_200 "\0\0\0\2j\0\0\0\0\310"

static void add_message(struct evbuffer *stream, struct bytes body)
{
    char header[8 + sizeof(size_t)] = {[7] = 101, [11] = (char)body.size};

    evbuffer_add(stream, header, sizeof header);
    evbuffer_add(stream, body.start, body.size);
}

/* A rank sends `sent` twice, in pieces of every size. */
static void assert_passed_on_as(struct bytes sent, struct bytes passed)
{
    struct evbuffer *in = evbuffer_new(), *wanted = evbuffer_new(), *out = evbuffer_new();
    struct neighbours neighbours = {0};

    for (int i = 0; i < 2; i++) {
        add_message(in, sent);
        add_message(wanted, passed);
    }
    const char *stream = (char *)evbuffer_pullup(in, -1);
    for (size_t size = evbuffer_get_length(in), piece = 1; piece <= size; piece++) {
        struct pmix_filter *filter = filter_create(&neighbours);

        filter_feed(filter, SOURCE_LIBRARY, BYTES("\0\0\0\0\0\0\0\1"), out);
        assert_int_equal(evbuffer_get_length(out), ENCODING_WELCOME_BYTES);
        evbuffer_drain(out, SIZE_MAX);
        for (size_t at = 0; at < size; at += piece)
            filter_feed(filter, SOURCE_RANK,
                        (struct bytes){stream + at, piece < size - at ? piece : size - at}, out);
        assert_int_equal(evbuffer_get_length(out), evbuffer_get_length(wanted));
        assert_memory_equal(evbuffer_pullup(out, -1), evbuffer_pullup(wanted, -1),
                            evbuffer_get_length(out));
        evbuffer_drain(out, SIZE_MAX);
        filter_free(filter);
    }
    evbuffer_free(in);
    evbuffer_free(wanted);
    evbuffer_free(out);
}

TEST(a_fence_loses_its_repeats_in_either_encoding)
{
    assert_passed_on_as(
        BYTES(COMPACT("\4", "\10") COMPACT_0 COMPACT_0 COMPACT_200 COMPACT_200 "directives"),
        BYTES(COMPACT("\2", "\4") COMPACT_0 COMPACT_200 "directives"));
    assert_passed_on_as(BYTES(WIDE("\4") WIDE_0 WIDE_0 WIDE_200 WIDE_200 "directives"),
                        BYTES(WIDE("\2") WIDE_0 WIDE_200 "directives"));
}

TEST(other_messages_and_broken_fences_pass_unchanged)
{
    const struct bytes others[] = {
        BYTES(COMPACT("\2", "\4") COMPACT_0 COMPACT_200),
        BYTES("\2\13\2\2\4" COMPACT_0 COMPACT_0),
        BYTES(COMPACT("\2", "\6") COMPACT_0 COMPACT_0),
        BYTES(COMPACT("\2", "\4") "\4jj\0\4jj\0"),
    };
    const struct bytes whole = BYTES(WIDE("\2") WIDE_0 WIDE_0);

    for (int i = 0; i < COUNT_OF(others); i++)
        assert_passed_on_as(others[i], others[i]);
    for (struct bytes part = {whole.start, 0}; part.size < whole.size; part.size++)
        assert_passed_on_as(part, part);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fence_loses_its_repeats_in_either_encoding),
        cmocka_unit_test(other_messages_and_broken_fences_pass_unchanged),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
