/* What a stream of files may and may not make its receiver write. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "ship/archive/packer.h"
#include "ship/archive/places.h"
#include "ship/archive/unpacker.h"
#include "util/alloc.h"
#include "util/path.h"

/* Each test works in "in", which lies in a directory of its own. */
static int enter_directory(void **state)
{
    *state = mkdtemp(xstrdup("/tmp/muster-unit-XXXXXX"));
    return chdir(*state) < 0 ? -1 : mkdir("in", S_IRWXU);
}

static int remove_directory(void **state)
{
    remove_tree(*state);
    free(*state);
    return 0;
}

/* Each entry is followed by `content`, whatever size it claims. */
static int unpack(const struct file_entry *entries, int count, const char *content,
                  struct error *err)
{
    struct unpacker *unpacker = unpacker_create("in", (struct unpacker_handler){0}, err);
    struct text text;

    text_open(&text);
    for (int i = 0; i < count; i++) {
        entry_encode(text.file, &entries[i]);
        fputs(entries[i].size ? content : "", text.file);
    }
    text_close(&text);
    struct bytes packed = pack_bytes((struct bytes){text.bytes, text.size});
    int result = 0;

    for (size_t i = 0; result == 0 && i < packed.size; i++)
        result =
            unpacker_take(unpacker, (struct bytes){packed.start + i, 1}, i + 1 == packed.size, err);
    unpacker_free(unpacker);
    free((char *)packed.start);
    free(text.bytes);
    return result;
}

static struct file_entry file_named(const char *path)
{
    return (struct file_entry){
        .type = TYPE_FILE, .mode = 0644, .size = 4, .path = (char *)path, .target = ""};
}

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

static void no_name_leads_outside(void **state)
{
    char *absolute = xasprintf("%s/out", (char *)*state);
    const char *const names[] = {"../out", "a/../../out", absolute, "", ".", "a/", "a//b", ".."};
    struct error err;

    for (int i = 0; i < COUNT_OF(names); i++) {
        struct file_entry entry = file_named(names[i]);

        assert_int_equal(unpack(&entry, 1, "data", &err), -1);
        assert_non_null(strstr(err.text, "may not be named"));
    }
    assert_false(exists("out"));
    free(absolute);
}

static void no_link_is_followed(void **state)
{
    struct file_entry entries[] = {
        {.type = TYPE_LINK, .path = "up", .target = ".."},
        {.type = TYPE_LINK, .path = "to", .target = "../out"},
        file_named("up/out"),
        file_named("to"),
    };
    struct error err;

    (void)state;
    assert_int_equal(unpack(entries, 2, "data", &err), 0);
    assert_int_equal(unpack(&entries[2], 1, "data", &err), -1);
    assert_int_equal(unpack(&entries[3], 1, "data", &err), -1);
    assert_false(exists("out"));
}

static void a_file_that_is_cut_off_or_wrong_is_not_kept(void **state)
{
    struct file_entry entry = file_named("file");
    struct error err;

    (void)state;
    entry.hash = digest_of("data", 4);
    assert_int_equal(unpack(&entry, 1, "dat", &err), -1);
    assert_int_equal(unpack(&entry, 1, "date", &err), -1);
    assert_false(exists("in/file"));
    assert_int_equal(unpack(&entry, 1, "data", &err), 0);
    assert_true(exists("in/file"));
}

static void sizes_whose_sum_would_overflow_are_refused(void **state)
{
    struct manifest manifest = {0};
    struct error err;
    struct text text;

    (void)state;
    text_open(&text);
    for (int i = 0; i < 10000; i++)
        fprintf(text.file, "f 644 0 999999999999999 0 %c%d%c%c", 0, i, 0, 0);
    text_close(&text);
    assert_int_equal(manifest_decode(&manifest, (struct bytes){text.bytes, text.size}, &err), -1);
    assert_string_equal(err.text, "the list of files is damaged");
    manifest_clear(&manifest);
    free(text.bytes);
}

#define IN_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, enter_directory, remove_directory)

static void a_path_lies_in_a_folder_by_whole_parts(void **state)
{
    (void)state;
    assert_string_equal(place_within("/tmp//w/", "/tmp/w"), "");
    assert_string_equal(place_within("/tmp/w", "//tmp/./w/a/../..b/"), "/a/../..b/");
    assert_null(place_within("/tmp/w", "/tmp/w2/a"));
    assert_null(place_within("/tmp/w", "/data/tmp/w/a"));
    assert_null(place_within("/tmp/w", "tmp/w/a"));
    assert_null(place_within("/tmp/w", "/tmp"));
    assert_null(place_within("/tmp/w", "/tmp/w/a/../../w2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_lies_in_a_folder_by_whole_parts),
        cmocka_unit_test(sizes_whose_sum_would_overflow_are_refused),
        IN_DIRECTORY(no_name_leads_outside),
        IN_DIRECTORY(no_link_is_followed),
        IN_DIRECTORY(a_file_that_is_cut_off_or_wrong_is_not_kept),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
