#include "tests/unit/mapper_support.h"

#include "keeper/stdio/lines.h"
#include "util/limits.h"

/* What has come out, with a bar after each piece. */
struct sink {
    struct lines lines;
    struct text text;
};

static void collect(void *owner, struct bytes bytes)
{
    struct sink *sink = owner;

    fwrite(bytes.start, 1, bytes.size, sink->text.file);
    fputc('|', sink->text.file);
}

static void open_sink(struct sink *sink)
{
    sink->lines = (struct lines){.emit = collect, .owner = sink};
    text_open(&sink->text);
}

static void feed(struct sink *sink, const char *text)
{
    lines_feed(&sink->lines, (struct bytes){text, strlen(text)});
}

TEST(pieces_end_where_lines_do)
{
    struct sink sink;

    open_sink(&sink);
    feed(&sink, "a\nb\nc");
    feed(&sink, "c");
    feed(&sink, "c\nd\ne");
    feed(&sink, "\n");
    assert_null(sink.lines.held);
    assert_text(text_close(&sink.text), "a\nb\n|ccc\n|d\n|e\n|");
}

TEST(a_held_start_that_fits_the_headroom_joins_the_next_piece)
{
    const char *const reads[] = {"a\nbb", "b\nc\nddd", "d\ne\n"};
    char buffer[16];
    struct sink sink;

    open_sink(&sink);
    sink.lines.headroom = 2;
    for (int i = 0; i < COUNT_OF(reads); i++) {
        snprintf(buffer + 2, sizeof buffer - 2, "%s", reads[i]);
        feed(&sink, buffer + 2);
    }
    assert_text(text_close(&sink.text), "a\n|bbb\nc\n|dddd\n|e\n|");
}

TEST(a_flush_adds_no_byte)
{
    struct sink sink;

    open_sink(&sink);
    lines_flush(&sink.lines);
    feed(&sink, "name? ");
    lines_flush(&sink.lines);
    lines_flush(&sink.lines);
    feed(&sink, "ok\r\n");
    assert_text(text_close(&sink.text), "name? |ok\r\n|");
}

TEST(only_a_line_past_the_limit_is_cut)
{
    char *longest = xcalloc(LIMIT_OUTPUT_LINE + 1, 1);
    struct sink sink;

    memset(longest, 'x', LIMIT_OUTPUT_LINE);
    open_sink(&sink);
    feed(&sink, longest);
    feed(&sink, "\n");
    feed(&sink, longest);
    feed(&sink, "y");
    feed(&sink, "z\n");
    char *expected = xasprintf("%s\n|%sy|z\n|", longest, longest);
    assert_text(text_close(&sink.text), expected);
    free(expected);
    free(longest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_end_where_lines_do),
        cmocka_unit_test(a_held_start_that_fits_the_headroom_joins_the_next_piece),
        cmocka_unit_test(a_flush_adds_no_byte),
        cmocka_unit_test(only_a_line_past_the_limit_is_cut),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
