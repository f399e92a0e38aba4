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
    IN_ONE_FAMILY = 8,
    MAY_DEFER = 16,
    STAYS_IN_USE = 32,
};

struct offered_tree {
    struct shipped_tree tree;
    struct manifest listed;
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
    struct strv wants = {0};

    *self = (struct offered_tree){0};
    list_files(&self->listed, names);
    struct bytes encoded = manifest_encode(&self->listed), packed = pack_bytes(encoded);
    struct digest hash = digest_of(encoded.start, options & WITH_WRONG_HASH ? 1 : encoded.size);
    struct message message = {.type = MSG_OFFER,
                              .offer = {.tree = hash.text,
                                        .family = options & IN_ONE_FAMILY ? "one" : names,
                                        .may_defer = options & MAY_DEFER,
                                        .with_glibc = options & WITH_GLIBC,
                                        .cache = test_folder,
                                        .limit_mib = 1},
                              .data = options & WITH_LIST ? packed : (struct bytes){0}};

    assert_int_equal(tree_open(&self->tree, &message, "run",
                               options & STAYS_IN_USE ? "other" : "user", &self->err),
                     expected);
    while (!request_advance(&self->tree.build.request))
        continue;
    struct bytes bits = request_answer(&self->tree.build.request);

    for (int i = 0; bits.size && i < self->listed.count; i++)
        if (bitmap_has(bits.start, i))
            strv_add(&wants, self->listed.entries[i].path);
    assert_list(&wants, expected_wants);
    strv_clear(&wants);
    free((char *)packed.start);
    free((char *)encoded.start);
}

static int send_wanted(struct offered_tree *self)
{
    struct packer *packer = packer_create(&self->listed, request_answer(&self->tree.build.request));
    struct piece piece;

    assert_int_equal(packer_next(packer, &piece, &self->err), 0);
    int result =
        tree_take(&self->tree, (struct bytes){piece.bytes, piece.size}, piece.is_last, &self->err);

    free(piece.bytes);
    packer_free(packer);
    return result;
}

/* As at the end of a run. */
static void leave(struct offered_tree *self)
{
    if (self->tree.path)
        unlink(scrap(path_from(self->tree.path, "users/user")));
    tree_close(&self->tree);
    manifest_clear(&self->listed);
}

/* Returns the tree's root, and leaves the tree unused. */
static const char *ship(const char *names, int options, const char *expected_wants)
{
    struct offered_tree self;

    offer(&self, names, options | WITH_LIST, *expected_wants ? TREE_WANTS_FILES : TREE_WHOLE,
          expected_wants);
    if (*expected_wants)
        assert_int_equal(send_wanted(&self), TREE_WHOLE);
    char *root = scrap(xstrdup(self.tree.root));

    leave(&self);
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
    leave(&self);
    const char *root = ship("a lib/b", 0, "a lib/b");

    offer(&self, "a lib/b", 0, TREE_WHOLE, "");
    assert_string_equal(self.tree.root, root);
    leave(&self);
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

static ino_t inode_of(const char *folder, const char *name)
{
    struct stat status;

    assert_int_equal(lstat(below(folder, name), &status), 0);
    return status.st_ino;
}

static void two_runs_that_build_one_tree_store_each_file_once(void **state)
{
    struct offered_tree slow;

    (void)state;
    offer(&slow, "a", WITH_LIST, TREE_WANTS_FILES, "a");
    const char *root = ship("a", 0, "a");

    assert_int_equal(send_wanted(&slow), TREE_WHOLE);
    assert_int_equal(inode_of(root, "a"), inode_of(slow.tree.root, "a"));
    leave(&slow);
}

static void of_a_runs_hosts_that_share_a_cache_one_builds_the_tree(void **state)
{
    struct offered_tree leader, follower;

    (void)state;
    offer(&leader, "a", WITH_LIST | MAY_DEFER, TREE_WANTS_FILES, "a");
    offer(&follower, "a", WITH_LIST | MAY_DEFER, TREE_DEFERRED, "");
    leave(&follower);
    assert_int_equal(send_wanted(&leader), TREE_WHOLE);
    offer(&follower, "a", 0, TREE_WHOLE, "");
    assert_string_equal(follower.tree.root, leader.tree.root);
    leave(&follower);
    leave(&leader);
}

static unsigned mode_of(const char *folder, const char *name)
{
    struct stat status;

    assert_int_equal(lstat(below(folder, name), &status), 0);
    return status.st_mode & ALLPERMS;
}

static void an_idle_tree_becomes_the_next_of_its_family(void **state)
{
    const char *root =
        ship("lib/a old/deep/b solve", IN_ONE_FAMILY | WITH_GLIBC, "lib/a old/deep/b solve");
    ino_t script = inode_of(root, "solve");

    (void)state;
    assert_string_equal(ship("lib/a lib/new/c solve", IN_ONE_FAMILY | WITH_GLIBC, "lib/new/c"),
                        root);
    assert_int_equal(inode_of(root, "solve"), script);
    assert_string_equal(content_of(below(root, "lib/new/c")), "lib/new/c");
    assert_false(exists(below(root, "old")));
    assert_int_equal(mode_of(root, "."), 0500);
    assert_int_equal(mode_of(root, "lib"), 0500);
    assert_int_equal(mode_of(root, "lib/new"), 0500);
    assert_string_equal(ship("old/deep/b", IN_ONE_FAMILY | WITH_GLIBC, ""), root);
    assert_false(exists(below(root, "lib")) || exists(below(root, ".solve.real")));
}

static void what_a_job_has_written_in_a_tree_does_not_outlast_a_change(void **state)
{
    const char *root = ship("lib/a old/b", IN_ONE_FAMILY, "lib/a old/b");

    (void)state;
    assert_int_equal(chmod(below(root, "lib"), S_IRWXU) | chmod(below(root, "old"), S_IRWXU), 0);
    put(below(root, "old/cache/b"), "written");
    put(below(root, "lib/c"), "written");
    assert_string_equal(ship("lib/a lib/c", IN_ONE_FAMILY, "lib/c"), root);
    assert_string_equal(content_of(below(root, "lib/c")), "lib/c");
    assert_false(exists(below(root, "old")));
}

static void a_tree_that_is_being_purged_is_not_used(void **state)
{
    const char *tree = scrap(path_folder(ship("a", 0, "a"))),
               *aside = scrap(xasprintf("%s.purged.1", tree));

    (void)state;
    assert_int_equal(rename(tree, aside), 0);
    assert_false(starts_with(ship("a", 0, ""), aside));
}

static void a_tree_that_has_a_user_is_never_changed(void **state)
{
    const char *used = ship("a b", IN_ONE_FAMILY | STAYS_IN_USE, "a b"),
               *next = ship("a c", IN_ONE_FAMILY, "c");

    (void)state;
    assert_string_not_equal(next, used);
    assert_true(exists(below(used, "b")) && !exists(below(used, "c")));
    assert_string_equal(ship("a b", IN_ONE_FAMILY, ""), used);
    assert_string_equal(ship("a d", IN_ONE_FAMILY, "d"), next);
}

static void a_change_that_is_cut_off_leaves_no_tree_to_run_from(void **state)
{
    const char *root = ship("a b", IN_ONE_FAMILY, "a b");
    struct offered_tree changing, other;

    (void)state;
    offer(&changing, "a c", IN_ONE_FAMILY | WITH_LIST, TREE_WANTS_FILES, "c");
    offer(&other, "a b", IN_ONE_FAMILY, TREE_WANTS_MANIFEST, "");
    leave(&other);
    leave(&changing);
    assert_false(exists(root));
    ship("unrelated", 0, "unrelated");
    assert_string_equal(content_of(below(ship("a b", IN_ONE_FAMILY, ""), "b")), "b");
}

static void a_wrong_list_or_a_missing_file_makes_no_tree(void **state)
{
    struct offered_tree self;

    (void)state;
    offer(&self, "a", WITH_LIST | WITH_WRONG_HASH, TREE_FAILED, "");
    assert_string_equal(self.err.text, "the list of files is damaged");
    leave(&self);
    offer(&self, "a", WITH_LIST, TREE_WANTS_FILES, "a");
    const char *path = scrap(xstrdup(self.tree.path));

    self.tree.build.request.answer[0] = 0;
    assert_int_equal(send_wanted(&self), TREE_FAILED);
    assert_string_equal(replaced(self.err.text, self.tree.cache, "CACHE"),
                        "not all files have arrived in CACHE; try again");
    assert_false(exists(path));
    leave(&self);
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
        rewrite_places((struct rewriting){"/proc/self/cwd", &relocation}, &entry, &err), 0);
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
        "A='/proc/self/cwd/opt/env' -L/proc/self/cwd/opt/env/lib ${B:-/proc/self/cwd/opt/env} "
        "file:///proc/self/cwd/opt/env/x");
    assert_string_equal(REWRITTEN("b", "/opt/env2 /x/opt/env $D/opt/env /usr/bin/python3"),
                        "/opt/env2 /x/opt/env $D/opt/env /usr/bin/python3");
    assert_string_equal(REWRITTEN("c", "#!/usr/bin/python3\n"),
                        "#!/proc/self/cwd/usr/bin/python3\n");
    assert_string_equal(REWRITTEN("d", "#!/bin/sh\n"), "#!/bin/sh\n");
    assert_string_equal(REWRITTEN("pyvenv.cfg", "home = /usr/bin\r\n"),
                        "home = /proc/self/cwd/usr/bin\r\n");
    assert_string_equal(rewritten("e", padded, sizeof padded) + 2,
                        "/proc/self/cwd/opt/env/ssl:/proc/self/cwd/opt/env");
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
        IN_FOLDER(two_runs_that_build_one_tree_store_each_file_once),
        IN_FOLDER(of_a_runs_hosts_that_share_a_cache_one_builds_the_tree),
        IN_FOLDER(an_idle_tree_becomes_the_next_of_its_family),
        IN_FOLDER(what_a_job_has_written_in_a_tree_does_not_outlast_a_change),
        IN_FOLDER(a_tree_that_is_being_purged_is_not_used),
        IN_FOLDER(a_tree_that_has_a_user_is_never_changed),
        IN_FOLDER(a_change_that_is_cut_off_leaves_no_tree_to_run_from),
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
