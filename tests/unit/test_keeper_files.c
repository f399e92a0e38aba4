/* A host's cache of shipped trees, and how programs are made to run from one. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#undef fail

#include "keeper/files/cache.h"
#include "keeper/files/relocation.h"
#include "keeper/files/rewrite.h"
#include "keeper/files/tree.h"
#include "ship/archive/packer.h"
#include "tests/unit/made_files.h"

enum {
    WITH_LIST = 1,
    WITH_GLIBC = 2,
    WITH_WRONG_HASH = 4,
};

struct offered_tree {
    struct shipped_tree tree;
    struct manifest wanted;
    struct error err;
};

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

static struct strv words(const char *text)
{
    struct strv list = {0};

    strv_split(&list, full(text), " ");
    return list;
}

/* Each file's content is its name. "solve" is a program, and "libc" is part of glibc. */
static void list_files(struct manifest *manifest, const char *names)
{
    struct strv list = words(names);
    struct stat status;

    for (int i = 0; i < list.count; i++) {
        char *name = list.items[i], *source = scrap(path_from("head", name));

        if (!exists(source))
            put(source, name);
        assert_int_equal(stat(source, &status), 0);
        struct file_entry *entry = manifest_add(manifest, name, source, &status);

        entry->hash = digest_of(name, strlen(name));
        entry->mtime = 1000;
        entry->flags = strcmp(name, "solve") == 0  ? FILE_IS_PROGRAM
                       : strcmp(name, "libc") == 0 ? FILE_IS_GLIBC
                                                   : 0;
    }
    strv_clear(&list);
}

static void offer(struct offered_tree *self, const char *names, int options,
                  enum tree_state expected, const char *expected_wants)
{
    struct manifest manifest = {0};
    struct bytes bits = {0};
    struct strv wants = {0};

    list_files(&manifest, names);
    struct bytes encoded = manifest_encode(&manifest), packed = pack_bytes(encoded);
    struct digest hash = digest_of(encoded.start, options & WITH_WRONG_HASH ? 1 : encoded.size);
    struct message message = {.type = MSG_OFFER,
                              .offer = {.tree = hash.text,
                                        .with_glibc = options & WITH_GLIBC,
                                        .cache = test_folder,
                                        .limit_mib = 1},
                              .data = options & WITH_LIST ? packed : (struct bytes){0}};

    *self = (struct offered_tree){0};
    assert_int_equal(tree_open(&self->tree, &message, &bits, &self->err), expected);
    for (int i = 0; bits.size && i < manifest.count; i++)
        if (bits.start[i / 8] >> i % 8 & 1)
            strv_add(&wants, manifest_add_copy(&self->wanted, &manifest.entries[i])->path);
    assert_list(&wants, expected_wants);
    strv_clear(&wants);
    manifest_clear(&manifest);
    free((char *)bits.start);
    free((char *)packed.start);
    free((char *)encoded.start);
}

static int send_wanted(struct offered_tree *self)
{
    struct packer *packer = packer_create(&self->wanted, "\xff");
    struct piece piece;

    assert_int_equal(packer_next(packer, &piece, &self->err), 0);
    int result =
        tree_take(&self->tree, (struct bytes){piece.bytes, piece.size}, piece.is_last, &self->err);

    free(piece.bytes);
    packer_free(packer);
    manifest_clear(&self->wanted);
    return result;
}

/* Returns the tree's root, and leaves the tree unused. */
static const char *ship(const char *names, int options, const char *expected_wants)
{
    struct offered_tree self;

    offer(&self, names, options | WITH_LIST, TREE_WANTS_FILES, expected_wants);
    assert_int_equal(send_wanted(&self), 0);
    char *root = scrap(xstrdup(self.tree.root));

    tree_close(&self.tree);
    return root;
}

static const char *below(const char *folder, const char *name)
{
    return scrap(path_from(folder, name));
}

static void a_host_asks_only_for_what_it_lacks(void **state)
{
    struct offered_tree self;

    (void)state;
    offer(&self, "a lib/b", 0, TREE_WANTS_MANIFEST, "");
    tree_close(&self.tree);
    const char *root = ship("a lib/b", 0, "a lib/b");

    offer(&self, "a lib/b", 0, TREE_WHOLE, "");
    assert_string_equal(self.tree.root, root);
    tree_close(&self.tree);
    assert_string_equal(content_of(below(ship("lib/b c", 0, "c"), "lib/b")), "lib/b");
}

static void a_damaged_file_is_sent_again(void **state)
{
    const char *path = below(ship("a b", 0, "a b"), "b");

    (void)state;
    put(path, "B");
    ship("a b", 0, "b");
    assert_string_equal(content_of(path), "b");
}

static void two_keepers_may_build_one_tree(void **state)
{
    struct offered_tree slow;

    (void)state;
    offer(&slow, "a", WITH_LIST, TREE_WANTS_FILES, "a");
    const char *path = below(ship("a", 0, "a"), "a"), *draft = scrap(xstrdup(slow.tree.draft));
    struct stat first, last;

    assert_int_equal(stat(path, &first), 0);
    assert_int_equal(send_wanted(&slow), 0);
    assert_int_equal(stat(path, &last), 0);
    assert_int_equal(first.st_ino, last.st_ino);
    assert_false(exists(draft));
    tree_close(&slow.tree);
}

static void a_wrong_list_or_a_missing_file_makes_no_tree(void **state)
{
    struct offered_tree self;

    (void)state;
    offer(&self, "a", WITH_LIST | WITH_WRONG_HASH, TREE_FAILED, "");
    assert_string_equal(self.err.text, "the list of files is damaged");
    tree_close(&self.tree);
    offer(&self, "a", WITH_LIST, TREE_WANTS_FILES, "a");
    manifest_clear(&self.wanted);
    assert_int_equal(send_wanted(&self), -1);
    assert_string_equal(replaced(self.err.text, self.tree.cache, "CACHE"),
                        "not all files have arrived in CACHE; try again");
    assert_false(exists(self.tree.path));
    tree_close(&self.tree);
}

static void an_old_host_gets_glibc_and_a_script_for_each_program(void **state)
{
    const char *plain = ship("solve libc", 0, "solve"),
               *old = ship("solve libc", WITH_GLIBC, "libc");
    const char *script = replaced(replaced(content_of(below(old, "solve")), old, "ROOT"), "'", "");

    (void)state;
    assert_string_equal(content_of(below(plain, "solve")), "solve");
    assert_string_equal(content_of(below(old, ".solve.real")), "solve");
    assert_string_equal(script,
                        "#!/bin/sh\nexec ROOT/.glibc/ld.so --library-path ROOT/.glibc"
                        "\"${MUSTER_LIBRARY_PATH:+:$MUSTER_LIBRARY_PATH}"
                        "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}\" ROOT/.solve.real \"$@\"\n");
}

static void set_last_use(const char *root, time_t when)
{
    assert_int_equal(utimensat(AT_FDCWD, below(root, "../manifest"),
                               (struct timespec[2]){{when, 0}, {when, 0}}, 0),
                     0);
}

static void the_longest_unused_tree_goes_first_and_none_in_use(void **state)
{
    const char *held = ship("a", 0, "a"), *newer = ship("bb", 0, "bb"),
               *older = ship("cccc", 0, "cccc");
    struct error err;
    const char *cache = scrap(cache_open(test_folder, &err));
    int lock = cache_hold_tree(below(held, ".."), false);

    (void)state;
    set_last_use(held, 100);
    set_last_use(older, 200);
    set_last_use(newer, 300);
    cache_trim(cache, 7, 0);
    assert_true(exists(held) && exists(older) && exists(newer));
    cache_trim(cache, 7, 1);
    assert_true(exists(held) && !exists(older) && exists(newer));
    cache_trim(cache, 0, 0);
    assert_true(exists(held) && !exists(newer));
    close(lock);
    ship("a bb cccc", 0, "bb cccc");
}

static void a_cache_is_private_and_has_a_name_for_the_loader(void **state)
{
    const char *uid = scrap(xasprintf("muster-ship-%u", geteuid()));
    struct stat status;
    struct error err;

    (void)state;
    make_way("cache/muster-ship/");
    assert_string_equal(scrap(cache_open(NULL, &err)), full("@/cache/muster-ship/1"));
    assert_int_equal(stat("cache/muster-ship", &status), 0);
    assert_int_equal(status.st_mode & ALLPERMS, 0700);
    assert_null(cache_open(full("@/a:b"), &err));
    assert_string_equal(replaced(err.text, uid, "OWN"),
                        full("no directory can hold programs to run: @/a:b/OWN has a name that the "
                             "loader cannot take; name one with --ship-cache"));
}

static void only_the_marked_words_move(void **state)
{
    struct shipped_command command = {words("/bin/a --in=/data --with=/lib/b"),
                                      .moved = {(int[]){0, 2}, 2}};
    struct offer_message offer = {.relocation = {.commands = &command, .command_count = 1}};
    struct strv argv = words("a");

    (void)state;
    relocation_command((struct shipped_job){&offer, "/R", NULL}, 1, &argv);
    assert_list(&argv, "a");
    relocation_command((struct shipped_job){&offer, "/R", NULL}, 0, &argv);
    assert_list(&argv, "/R/bin/a --in=/data --with=/R/lib/b");
    strv_clear(&argv);
    strv_clear(&command.argv);
}

static void check_variables(struct offer_message offer, const char *expected, const char *of_keeper)
{
    struct local_run run = {0};
    struct local_job job = {.run = &run};
    struct strv env = words("PATH=/usr/bin LD_PRELOAD=/p.so:q.so PMIX_DATA=/old");

    offer.relocation = (struct relocation){
        .prepended = {(char *[]){"PATH=/a", "LD_PRELOAD=/p.so", "PATH=/b"}, 3},
        .replaced = {(char *[]){"PMIX_DATA=/share"}, 1},
        .libraries = {(char *[]){"/lib"}, 1},
        .fallbacks = {(char *[]){"libmade-up.so"}, 1},
    };
    relocation_variables((struct shipped_job){&offer, test_folder, NULL}, &job, &env);
    assert_list(&env, expected);
    assert_list(&run.env, of_keeper);
    assert_list(&job.defaults, offer.is_head ? "" : expected);
    strv_clear(&env);
    strv_clear(&job.defaults);
    strv_clear(&run.env);
    strv_clear(&run.libraries);
    free(run.tool_path);
}

static void variables_lead_into_the_tree(void **state)
{
    (void)state;
    check_variables((struct offer_message){.is_head = true},
                    "PATH=/usr/bin LD_PRELOAD=/p.so:q.so PMIX_DATA=/old", "");
    check_variables(
        (struct offer_message){0},
        "PATH=@/a:@/b:/usr/bin LD_PRELOAD=@/p.so:q.so PMIX_DATA=@/share LD_LIBRARY_PATH=@/lib",
        "PMIX_DATA=@/share");
    put_elf(".fallback/libmade-up.so/libmade-up.so", "");
    check_variables((struct offer_message){.with_glibc = true},
                    "PATH=@/a:@/b:/usr/bin LD_PRELOAD=@/p.so:q.so PMIX_DATA=@/share "
                    "MUSTER_LIBRARY_PATH=@/lib:@/.fallback/libmade-up.so",
                    "PMIX_DATA=@/share");
}

static void a_script_is_called_by_its_link_and_a_preload_stays(void **state)
{
    struct offer_message offer = {.relocation.links = words("sub/job /job solve /solve own /own")};
    struct strv argv = words("@/root/job @/root/solve @/root/own");

    (void)state;
    put("root/job", "#!/bin/sh\n");
    put_elf("root/solve", "");
    put("work/own", "preloaded");
    relocation_link_programs((struct shipped_job){&offer, full("@/root"), NULL}, full("@/work"),
                             &argv);
    assert_list(&argv, "./sub/job @/root/solve @/root/own");
    assert_string_equal(scrap(realpath("work/sub/job", NULL)), full("@/root/job"));
    assert_string_equal(scrap(realpath("work/solve", NULL)), full("@/root/solve"));
    assert_string_equal(content_of("work/own"), "preloaded");
    strv_clear(&argv);
    strv_clear(&offer.relocation.links);
}

static const char *rewritten(const char *name, const char *bytes, size_t size)
{
    struct relocation relocation = {.places = {(char *[]){"/opt/env"}, 1}};
    struct file_entry entry = {TYPE_FILE, 0600, .size = (long long)size, .path = (char *)name};
    struct error err;

    put_bytes(name, bytes, size, 0600);
    assert_int_equal(
        rewrite_places((struct rewriting){test_folder, "/R", &relocation}, &entry, &err), 0);
    return content_of(name);
}

#define REWRITTEN(name, text) rewritten(name, text, strlen(text))

static void a_text_that_names_a_place_is_led_into_the_tree(void **state)
{
    char padded[300] = "\1\0/opt/env/ssl:/opt/env", tight[] = "\1\0/opt/env/ssl\0\0\0\0next";

    (void)state;
    put("usr/bin/python3", "");
    assert_string_equal(
        REWRITTEN("a", "A='/opt/env' -L/opt/env/lib ${B:-/opt/env} file:///opt/env/x"),
        "A='/R/opt/env' -L/R/opt/env/lib ${B:-/R/opt/env} file:///R/opt/env/x");
    assert_string_equal(REWRITTEN("b", "/opt/env2 /x/opt/env $D/opt/env /usr/bin/python3"),
                        "/opt/env2 /x/opt/env $D/opt/env /usr/bin/python3");
    assert_string_equal(REWRITTEN("c", "#!/usr/bin/python3\n"), "#!/R/usr/bin/python3\n");
    assert_string_equal(REWRITTEN("d", "#!/bin/sh\n"), "#!/bin/sh\n");
    assert_string_equal(REWRITTEN("pyvenv.cfg", "home = /usr/bin\r\n"), "home = /R/usr/bin\r\n");
    assert_string_equal(rewritten("e", padded, sizeof padded) + 2, "/R/opt/env/ssl:/R/opt/env");
    assert_memory_equal(rewritten("f", tight, sizeof tight), tight, sizeof tight);
    assert_string_equal(REWRITTEN("g", scrap(xasprintf("#!/opt/env/%0240d/python -E\nx", 0))),
                        "#!/usr/bin/env -S python -E\nx");
}

static void a_shells_text_is_led_only_to_what_the_tree_has(void **state)
{
    struct shipped_places tree = {&(struct strv){(char *[]){"/home/me/env"}, 1}, test_folder,
                                  "/home/me", true};

    (void)state;
    put("home/me/env/bin/activate", "");
    assert_string_equal(
        scrap(paths_into_tree(tree, "~/env/bin/x \"$HOME/env\" ~/other /home/me/env/data/y")),
        full("@/home/me/env/bin/x \"@/home/me/env\" ~/other /home/me/env/data/y"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_host_asks_only_for_what_it_lacks),
        IN_FOLDER(a_damaged_file_is_sent_again),
        IN_FOLDER(two_keepers_may_build_one_tree),
        IN_FOLDER(a_wrong_list_or_a_missing_file_makes_no_tree),
        IN_FOLDER(an_old_host_gets_glibc_and_a_script_for_each_program),
        IN_FOLDER(the_longest_unused_tree_goes_first_and_none_in_use),
        IN_FOLDER(a_cache_is_private_and_has_a_name_for_the_loader),
        IN_FOLDER(only_the_marked_words_move),
        IN_FOLDER(variables_lead_into_the_tree),
        IN_FOLDER(a_text_that_names_a_place_is_led_into_the_tree),
        IN_FOLDER(a_shells_text_is_led_only_to_what_the_tree_has),
        IN_FOLDER(a_script_is_called_by_its_link_and_a_preload_stays),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
