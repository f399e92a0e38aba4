/* What is found to be shipped with a command, among files that each test makes. What takes a real
 * loader or Python is in tests/e2e/test_ship_search.py. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#undef fail

#include "ship/bundle.h"
#include "ship/scan/hashes.h"
#include "tests/unit/made_files.h"

static struct bundle found;

static void forget(void)
{
    bundle_clear(&found);
    found = (struct bundle){0};
}

/* `earlier` is NULL but for a spawn. Returns the error, or "". */
static const char *try_scan(const char *command, const char *variables,
                            const struct ship_history *earlier)
{
    struct job_program program = {.cwd = test_folder};
    struct ship_request request = {&program, 1, test_folder, .rules = IGNORED_BY_DEFAULT "*.key.sh",
                                   .earlier = earlier};
    struct error err;

    forget();
    strv_split(&program.argv, full(command), " ");
    strv_split(&program.env, full(scrap(xasprintf("%s PATH=@/bin", variables))), " ");
    int result = bundle_programs(&found, &request, &err);

    strv_clear(&program.argv);
    strv_clear(&program.env);
    return result < 0 ? scrap(xstrdup(err.text)) : "";
}

static void scan(const char *command, const char *variables)
{
    assert_string_equal(try_scan(command, variables, NULL), "");
}

static int compare_texts(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Files and links, sorted. */
static void assert_files(const char *expected)
{
    struct strv names = {0};

    for (int i = 0; i < found.manifest.count; i++)
        if (found.manifest.entries[i].type != TYPE_DIRECTORY &&
            found.manifest.entries[i].path[0] != '.')
            strv_add(&names, replaced(found.manifest.entries[i].path, full("@/") + 1, ""));
    if (names.count)
        qsort(names.items, (size_t)names.count, sizeof *names.items, compare_texts);
    assert_list(&names, expected);
    strv_clear(&names);
}

static struct file_entry *entry_at(const char *path)
{
    return must_have(manifest_find(&found.manifest, full(path) + 1));
}

static void a_script_brings_its_interpreter(void **state)
{
    (void)state;
    put_elf("bin/perl", "");
    put("direct", "#! @/bin/perl -w -T\r\n");
    put("by-env", "#!/usr/bin/env perl\n");
    scan("./direct 7", "");
    assert_files("bin/perl direct");
    assert_list(&found.found.relocation.commands->argv, "@/bin/perl -w -T @/direct 7");
    assert_int_equal(found.found.relocation.commands->moved.count, 2);
    assert_int_equal(found.found.relocation.commands->moved.items[1], 2);
    scan("./by-env", "");
    assert_files("bin/perl by-env");
    assert_list(&found.found.relocation.commands->argv, "@/bin/perl @/by-env");
    assert_list(&found.found.relocation.prepended, "PATH=@/bin");
    put("split", "#!/usr/bin/env -S perl -w  -T\n");
    scan("./split", "");
    assert_files("bin/perl split");
    assert_list(&found.found.relocation.commands->argv, "@/bin/perl -w -T @/split");
    assert_int_equal(found.found.relocation.commands->argv.count, 4);
    put("blank-at-end", "#!/usr/bin/env perl \n");
    scan("./blank-at-end", "");
    assert_files("bin/perl blank-at-end");
}

static void a_shell_script_brings_the_programs_that_it_names(void **state)
{
    (void)state;
    put_elf("bin/prepare", "");
    put_elf("build/solve", "");
    put("input", "no program");
    put("job", "#!/bin/sh\nprepare&&./build/solve input\n");
    scan("./job", "");
    assert_files("bin/prepare build/solve job");
    assert_list(&found.found.relocation.commands->argv, "@/job");
    assert_int_equal(found.found.relocation.links.count, 4);
    assert_string_equal(found.found.relocation.links.items[2], "build/solve");
}

static void an_absolute_link_is_made_relative(void **state)
{
    (void)state;
    put_elf("real/solve", "");
    put_link("bin/solve", "@/real/solve");
    scan("solve", "");
    assert_files("bin/solve real/solve");
    const char *path = full("@/bin");
    struct text target;

    text_open(&target);
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
        fputs("../", target.file);
    fputs(full("@/real/solve") + 1, target.file);
    assert_string_equal(entry_at("@/bin/solve")->target, scrap(text_close(&target)));
}

static void a_scripts_variables_and_comments_are_read_as_a_shell_would(void **state)
{
    (void)state;
    put_elf("bin/unused", "");
    put_elf("tools/solve", "");
    put_elf("more/plot", "");
    put("job", "#!/bin/sh\n# unused\r\nAT=\"$HOME/tools\"; ${AT}/solve # unused\n"
               "PATH=~/more:$PATH\nplot; . ./.env; source settings");
    put("settings", "");
    put(".env", "");
    scan("./job", "");
    assert_files("job more/plot settings tools/solve");
}

static void a_script_finds_its_programs_in_the_usual_ways(void **state)
{
    static const char *const lines[] = {
        "\"$HOME\"/my\\ tools/solve",
        "T=${TOOLS:-\"$PWD/my tools\"}; \"$T/solve\"",
        "\"$(pwd)/my tools/solve\"",
        "\"$(dirname \"$0\")/../my tools/solve\"",
        "\"${0%/*}/../my tools/solve\"",
        "S=`readlink -f $0`; D=$(dirname $(dirname $S)); \"$D/my tools/solve\"",
        "D=$( cd -- \"$( dirname -- \"${BASH_SOURCE[0]}\" )/..\" && pwd ); $D/'my tools'/solve",
        "cd 'my tools' && echo \"it's $(./solve)\" # ../unused",
        "cd my\\ tools; sh -c 'true; ./solve'",
    };

    (void)state;
    put_elf("my tools/solve", "");
    put_elf("unused", "");
    for (int i = 0; i < COUNT_OF(lines); i++) {
        put("scripts/job", scrap(xasprintf("#!/bin/sh\n%s\n", lines[i])));
        scan("scripts/job", "");
        assert_files("my tools/solve scripts/job");
    }
}

static void a_script_that_nests_or_doubles_without_end_is_read_in_bounds(void **state)
{
    static const char *const pieces[] = {"$(", "${a:-", "\"`", "A=x$A$A$A\n", "$(cd \""};

    (void)state;
    for (int i = 0; i < COUNT_OF(pieces); i++) {
        struct text text;

        fputs("#!/bin/sh\n", text_open(&text));
        for (int count = 0; count < 600; count++)
            fputs(pieces[i], text.file);
        put("job", scrap(text_close(&text)));
        scan("./job", "");
        assert_files("job");
    }
}

static void a_spawn_gets_only_the_scripts_that_the_run_has(void **state)
{
    const struct ship_history none = {0};

    (void)state;
    put("worker", "#!/bin/sh\n./my.key.sh .ssh/load.sh");
    put("my.key.sh", "#!/bin/sh\n");
    put(".ssh/load.sh", "#!/bin/sh\n");
    put_link("linked.sh", "my.key.sh");
    assert_string_equal(try_scan("./worker linked.sh", "", &none), "");
    assert_files("worker");
    assert_non_null(strstr(try_scan("./my.key.sh", "", &none), "--ship-also"));
    scan("./my.key.sh", "");
    struct ship_history earlier = {0};

    ship_history_add(&earlier, &found.found.history);
    assert_string_equal(try_scan("./my.key.sh", "", &earlier), "");
    ship_history_clear(&earlier);
}

static void whether_a_file_names_a_place_is_remembered_too(void **state)
{
    struct strv places = {(char *[]){"/opt/env"}, 1};
    struct error err;
    struct stat status;

    (void)state;
    put("names", "prefix=/opt/env");
    put("other", "prefix=/opt");
    for (int round = 0; round < 2; round++) {
        forget();
        for (int i = 0; i < 2; i++) {
            const char *name = i ? "other" : "names";

            assert_int_equal(stat(name, &status), 0);
            status.st_ctime -= 10;
            manifest_add(&found.manifest, name, round ? "unreadable" : name, &status)->flags =
                FILE_NAMES_PLACES;
        }
        assert_int_equal(hashes_fill_in(&found.manifest, "subject", &places, &err), 0);
        assert_int_equal(found.manifest.entries[0].flags, FILE_NAMES_PLACES);
        assert_int_equal(found.manifest.entries[1].flags, 0);
    }
}

/* Lists the file anew, as if it had been changed `age` seconds ago. */
static struct file_entry *list_file(int age)
{
    struct stat status;

    forget();
    assert_int_equal(stat("file", &status), 0);
    struct file_entry *entry = manifest_add(&found.manifest, "file", "file", &status);

    entry->stamp.ctime.tv_sec -= age;
    return entry;
}

static void assert_hash(const char *content)
{
    struct error err;

    assert_int_equal(hashes_fill_in(&found.manifest, "subject", NULL, &err), 0);
    assert_string_equal(found.manifest.entries->hash.text,
                        digest_of(content, strlen(content)).text);
}

static void a_hash_is_remembered_until_the_file_changes(void **state)
{
    (void)state;
    put("file", "one");
    list_file(10);
    assert_hash("one");
    list_file(10)->source[0] = '?'; /* so it cannot be read */
    assert_hash("one");
    put("file", "two");
    assert_int_equal(utimensat(AT_FDCWD, "file", (struct timespec[2]){0}, 0), 0);
    list_file(10);
    assert_hash("two");
}

static void a_file_that_may_still_change_is_read_again(void **state)
{
    struct error err;

    (void)state;
    put("file", "one");
    list_file(-3600); /* however slowly this runs */
    assert_hash("one");
    put("file", "longer");
    found.manifest.entries[0].hash = (struct digest){""};
    assert_int_equal(hashes_fill_in(&found.manifest, "subject", NULL, &err), -1);
    assert_string_equal(err.text, "file changed while it was being sent; try again");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_script_brings_its_interpreter),
        IN_FOLDER(a_shell_script_brings_the_programs_that_it_names),
        IN_FOLDER(an_absolute_link_is_made_relative),
        IN_FOLDER(a_scripts_variables_and_comments_are_read_as_a_shell_would),
        IN_FOLDER(a_script_finds_its_programs_in_the_usual_ways),
        IN_FOLDER(a_script_that_nests_or_doubles_without_end_is_read_in_bounds),
        IN_FOLDER(a_spawn_gets_only_the_scripts_that_the_run_has),
        IN_FOLDER(whether_a_file_names_a_place_is_remembered_too),
        IN_FOLDER(a_hash_is_remembered_until_the_file_changes),
        IN_FOLDER(a_file_that_may_still_change_is_read_again),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    forget();
    return failures;
}
