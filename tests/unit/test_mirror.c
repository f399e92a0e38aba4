/* The rules of the mirror: what is ignored, and what a host's generation may do at home. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail

#include "keeper/files/generation.h"
#include "keeper/files/update.h"
#include "keeper/run/paths.h"
#include "ship/archive/packer.h"
#include "ship/mirror/conflicts.h"
#include "ship/mirror/merge.h"
#include "tests/unit/made_files.h"

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

static bool is_ignored(const char *text, const char *path)
{
    CLEANUP(ignore_clear) struct ignore_rules rules = {0};
    size_t size = strlen(path) - (path[strlen(path) - 1] == '/');

    ignore_add(&rules, text);
    return ignore_covers(&rules, scrap(xstrndup(path, size)), path[size] == '/');
}

/* The answers are those of git check-ignore. */
static void patterns_mean_what_they_do_for_git(void **state)
{
    static const struct {
        const char *rules, *ignored, *kept;
    } cases[] = {
        {"*.o", "a/b.o", "a/b.oo"},
        {"/top", "top/x", "a/top"},
        {"out/", "a/out/x", "a/out"},
        {"a/*.c", "a/x.c", "b/a/x.c"},
        {"a/*", "a/b/c", "a/"},
        {"**/x/y", "q/r/x/y", "x/z"},
        {"a/**", "a/b", "a/"},
        {"a/**/b", "a/b", "a/xb"},
        {"*\n!*/\n!*.c", "a/x.h", "a/x.c"},
        {"a\n!a/b", "a/b", "b"},
        {"#x\n\\#y  ", "#y", "#x"},
        {"\\!a\\ ", "!a ", "!a"},
        {"[!a-c]?", "dd", "ad"},
    };

    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++)
        if (!is_ignored(cases[i].rules, cases[i].ignored) ||
            is_ignored(cases[i].rules, cases[i].kept))
            assert_string_equal(cases[i].rules, "rules that do as git's");
}

static struct home make_home(void)
{
    struct home home = {HOME_MERGED, xstrdup(full("@/home")), .run = xstrdup("r")};

    make_way("home/");
    ignore_add(&home.rules, IGNORED_BY_DEFAULT "big/");
    return home;
}

static int apply_packed(struct home *home, const char *host, struct bytes packed,
                        struct strv *lacking)
{
    struct staging staging = {.host = xstrdup(host)};
    struct error err;
    int result = staging_take(&staging, home, packed, true, &err) < 0
                     ? -1
                     : merge_apply(home, &staging, lacking, &err);

    staging_clear(&staging, home);
    return result;
}

/* As a host that is not muster's might send it. */
static int apply_forged(struct home *home, struct change change)
{
    CLEANUP(strv_clear) struct strv lacking = {0};
    struct digest name = change_content_name(change.next.path);
    struct text list, stream;

    change_encode(text_open(&list), &change);
    scrap(text_close(&list));
    entry_encode(text_open(&stream),
                 &(struct file_entry){TYPE_FILE, .size = 4, .path = name.text, .target = ""});
    fputs("evil", stream.file);
    entry_encode(stream.file, &(struct file_entry){TYPE_FILE, .size = (long long)list.size,
                                                   .path = CHANGE_LIST_NAME, .target = ""});
    fwrite(list.bytes, 1, list.size, stream.file);
    scrap(text_close(&stream));
    struct bytes packed = pack_bytes((struct bytes){stream.bytes, stream.size});

    scrap((char *)packed.start);
    return apply_packed(home, "h", packed, &lacking) < 0 || lacking.count ? -1 : 0;
}

static struct file_entry file_with(const char *path, const char *text)
{
    return (struct file_entry){TYPE_FILE,
                               0644,
                               .size = (long long)strlen(text),
                               .hash = digest_of(text, strlen(text)),
                               .path = (char *)path,
                               .target = ""};
}

static void a_host_writes_nothing_outside_or_ignored(void **state)
{
    static const char *const refused[] = {
        "../outside/f",  "a/../../outside/f", "/x",          ".git/hooks/f", "a/.env", "big/f",
        ".musterignore", "a/.MusterIgnore",   ".muster/r/f", ".MUSTER/f"};
    struct file_entry none = {TYPE_NONE, .path = "", .target = ""},
                      grown = file_with("to", "keptevil");
    struct home home = make_home();

    (void)state;
    put("outside/f", "kept");
    put("home/.env", "kept");
    put_link("home/way", "../outside");
    put_link("home/to", "../outside/f");
    for (int i = 0; i < COUNT_OF(refused); i++)
        assert_int_equal(
            apply_forged(&home, (struct change){file_with(refused[i], "evil"), .base = none}), -1);
    apply_forged(&home, (struct change){file_with("way/f", "evil"), .base = file_with("", "kept")});
    grown.flags = FILE_HAS_SOURCE;
    assert_int_equal(
        apply_forged(&home, (struct change){grown, file_with("", "kept"), file_with("to", "kept")}),
        -1);
    grown.path = "renamed";
    assert_int_equal(apply_forged(&home, (struct change){grown, none, file_with(".env", "kept")}),
                     -1);
    assert_int_equal(apply_forged(&home, (struct change){grown, none, file_with("way/f", "kept")}),
                     -1);
    none.path = "way/f";
    apply_forged(&home, (struct change){none, .base = file_with("", "kept")});
    assert_string_equal(content_of("outside/f"), "kept");
    assert_string_equal(content_of("home/.env"), "kept");
    home_clear(&home);
}

static struct copy *make_copy(const char *host)
{
    struct error err;

    make_way(scrap(xasprintf("%s/", host)));
    return copy_open(scrap(path_from(test_folder, host)), "", &err);
}

/* Returns the packed size of the generation that was applied. */
static size_t send_home(struct copy *copy, struct home *home, bool is_final)
{
    for (;;) {
        CLEANUP(generation_clear)
        struct generation generation = {copy, path_open_scratch("."), .is_final = is_final};
        CLEANUP(strv_clear) struct strv lacking = {0};
        char *bytes = scrap(xmalloc(1 << 20));

        generation_make(&generation);
        size_t size = (size_t)pread(generation.fd, bytes, 1 << 20, 0);

        close(generation.fd);
        assert_int_equal(generation.result, 0);
        if (generation.is_written)
            assert_int_equal(apply_packed(home, basename(copy->cursor.root),
                                          (struct bytes){bytes, size}, &lacking),
                             0);
        for (int i = 0; i < lacking.count; i++)
            copy_state(copy, copy_find(copy, lacking.items[i]))->sends_whole = true;
        if (lacking.count == 0) {
            generation_commit(&generation);
            return size;
        }
    }
}

static void add(const char *path, const char *text)
{
    FILE *file = fopen(path, "ae");

    fputs(text, file);
    fclose(file);
}

static void renamed_and_grown_files_are_not_sent_again(void **state)
{
    struct home home = make_home();
    struct copy *copy = make_copy("a");
    char noise[256];

    (void)state;
    for (int i = 0; i < 400; i++) {
        snprintf(noise, sizeof noise, "%s", digest_of(&i, sizeof i).text);
        add("a/one", noise);
    }
    put("a/two", "two");
    assert_true(send_home(copy, &home, true) > 10000);
    assert_int_equal(
        rename("a/one", "a/swap") | rename("a/two", "a/one") | rename("a/swap", "a/two"), 0);
    add("a/two", "more");
    assert_true(send_home(copy, &home, true) < 1000);
    assert_string_equal(content_of("home/one"), "two");
    assert_string_equal(content_of("home/two"), content_of("a/two"));
    assert_false(exists("home/.muster"));
    copy_free(copy);
    home_clear(&home);
}

static void an_open_replacement_holds_up_deletions_until_it_is_closed(void **state)
{
    struct home home = make_home();
    struct copy *copy = make_copy("a");

    (void)state;
    put("a/state", "whole");
    put("a/older", "older");
    send_home(copy, &home, true);
    int fd = creat("a/state", 0644);

    assert_int_equal(write(fd, "ha", 2) | unlink("a/older"), 2);
    put("a/log", "goes on");
    send_home(copy, &home, false);
    assert_string_equal(content_of("home/state"), "whole");
    assert_true(exists("home/older") && exists("home/log"));
    assert_int_equal(write(fd, "lves", 4) | close(fd), 4);
    send_home(copy, &home, false);
    assert_string_equal(content_of("home/state"), "halves");
    assert_false(exists("home/older"));
    copy_free(copy);
    home_clear(&home);
}

static void only_bytes_that_differ_at_the_end_are_a_conflict(void **state)
{
    (void)state;
    for (int differs = 0; differs <= 1; differs++) {
        CLEANUP(strv_clear) struct strv lines = {0};
        struct home home = make_home();
        struct copy *a = make_copy("a"), *b = make_copy("b");

        put("a/log", "1");
        put("b/log", "1");
        send_home(a, &home, true);
        send_home(b, &home, true);
        add("a/log", "23");
        add("b/log", "2");
        send_home(a, &home, true);
        send_home(b, &home, true);
        add("b/log", differs ? "4" : "3");
        send_home(b, &home, true);
        assert_int_equal(conflicts_settle(&home, &lines), differs);
        assert_string_equal(content_of("home/log"), "123");
        assert_int_equal(exists("home/.muster"), differs);
        if (differs)
            assert_string_equal(content_of("home/.muster/r/@b/log"), "124");
        copy_free(a);
        copy_free(b);
        home_clear(&home);
        remove_tree("home");
    }
}

static void an_update_spares_what_ranks_have_written(void **state)
{
    struct copy *copy = make_copy("a");
    CLEANUP(request_clear) struct file_request request = {0};
    struct copy_update update = {.copy = copy, .request = &request};
    struct text list;
    struct error err;

    (void)state;
    put("a/gone", "x");
    put("a/edited", "x");
    assert_int_equal(update_take_stock(copy, &(struct kept_copy){0}, &err), 0);
    add("a/edited", "y");
    put("a/new", "own");
    struct file_entry listed[] = {file_with("new", "home's"), file_with("wanted", "x")};

    entry_encode(text_open(&list), &listed[0]);
    entry_encode(list.file, &listed[1]);
    scrap(text_close(&list));
    assert_int_equal(update_begin(&update, (struct bytes){list.bytes, list.size}, &err), 0);
    assert_int_equal(*request.answer, 2);
    assert_true(!exists("a/gone") && exists("a/edited") && exists("a/new"));
    copy_free(copy);
}

static void paths_move_by_whole_names(void **state)
{
    struct directory_paths paths = {"/w/a", "/link", "/R", "/R/w/a", .is_moved = true};
    char *moved = scrap(paths_to_host(&paths, "-I/w/a/x /w/ab /v/w/a X=/link:/w/a"));

    (void)state;
    assert_string_equal(moved, "-I/R/w/a/x /w/ab /v/w/a X=/R/w/a:/R/w/a");
    paths_to_head(&paths, moved);
    assert_string_equal(moved, "-I/w/a/x /w/ab /v/w/a X=/w/a:/w/a");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(patterns_mean_what_they_do_for_git),
        IN_FOLDER(a_host_writes_nothing_outside_or_ignored),
        IN_FOLDER(renamed_and_grown_files_are_not_sent_again),
        IN_FOLDER(an_open_replacement_holds_up_deletions_until_it_is_closed),
        IN_FOLDER(only_bytes_that_differ_at_the_end_are_a_conflict),
        IN_FOLDER(an_update_spares_what_ranks_have_written),
        IN_FOLDER(paths_move_by_whole_names),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
