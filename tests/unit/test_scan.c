/* What is found to be shipped with a command, among files that each test makes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#undef fail

#include "ship/bundle.h"
#include "ship/scan/command.h"
#include "ship/scan/hashes.h"
#include "tests/unit/made_files.h"

static struct bundle found;

static void forget(void)
{
    bundle_clear(&found);
    found = (struct bundle){0};
}

/* The system's libraries are those in @/system. */
static void scan(const char *command, const char *variables)
{
    struct job_program program = {0};
    struct scan scan = {.manifest = &found.manifest,
                        .relocation = &found.relocation,
                        .env = &program.env,
                        .cwd = test_folder};
    struct error err;

    forget();
    strv_add(&scan.system_folders, full("@/system"));
    strv_split(&program.argv, full(command), " ");
    strv_split(&program.env, full(scrap(xasprintf("%s PATH=@/bin", variables))), " ");
    assert_int_equal(command_add(&scan, &program,
                                 APPEND(found.relocation.commands, found.relocation.command_count),
                                 &err),
                     0);
    strv_clear(&scan.system_folders);
    strv_clear(&scan.linked);
    table_clear(&scan.seen, NULL);
    strv_clear(&program.argv);
    strv_clear(&program.env);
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
        if (found.manifest.entries[i].type != TYPE_DIRECTORY)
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

static void origin_is_the_folder_of_the_real_program(void **state)
{
    (void)state;
    put_elf("app/bin/solve", "RUNPATH=$ORIGIN/../lib liba.so");
    put_elf("app/lib/liba.so", "RUNPATH=${ORIGIN}/more libb.so");
    put_elf("app/lib/more/libb.so", "");
    put_elf("lib/liba.so", "");
    put_link("bin/solve", "../app/bin/solve");
    scan("solve", "");
    assert_files("app/bin/solve app/lib/liba.so app/lib/more/libb.so bin/solve");
    assert_list(&found.relocation.libraries, "");
    assert_int_equal(entry_at("@/app/bin/solve")->flags, FILE_IS_PROGRAM);
    assert_int_equal(entry_at("@/app/lib/liba.so")->flags, 0);
}

static void the_order_is_rpath_variable_runpath_system(void **state)
{
    (void)state;
    put_elf("own/liba.so", "");
    put_elf("given/liba.so", "");
    put_elf("system/liba.so", "");
    put_elf("old", "RPATH=@/own liba.so");
    put_elf("new", "RUNPATH=@/own liba.so");
    put_elf("both", "RPATH=@/own RUNPATH=@/none liba.so");
    scan("./old", "LD_LIBRARY_PATH=given");
    assert_files("old own/liba.so");
    assert_int_equal(entry_at("@/old")->rpath_offset, offsetof(struct made_elf, tags[1]));
    scan("./new", "LD_LIBRARY_PATH=given");
    assert_files("given/liba.so new");
    assert_list(&found.relocation.libraries, "@/given");
    scan("./new", "");
    assert_files("new own/liba.so");
    scan("./both", "");
    assert_files("both system/liba.so");
}

static void only_an_rpath_serves_the_libraries_of_libraries(void **state)
{
    (void)state;
    put_elf("own/liba.so", "libb.so");
    put_elf("own/libb.so", "");
    put_elf("system/libb.so", "");
    put_elf("system/libfirst.so", "");
    put_elf("old", "RPATH=@/own liba.so");
    put_elf("new", "RUNPATH=@/own libfirst.so liba.so");
    scan("./old", "");
    assert_files("old own/liba.so own/libb.so");
    scan("./new", "");
    assert_files("new own/liba.so system/libb.so system/libfirst.so");
    assert_list(&found.relocation.libraries, "@/own @/system");
}

static void drivers_and_glibc_are_left_to_the_host(void **state)
{
    (void)state;
    put_elf("system/libc.so.6", "");
    put_elf("system/libcuda.so.1", "");
    put_elf("system/libibverbs.so.1", "");
    put_elf("solve", "libc.so.6 libcuda.so.1 libibverbs.so.1 libnowhere.so");
    scan("./solve", "");
    assert_files(".fallback/libibverbs.so.1/libibverbs.so.1 solve");
    assert_list(&found.relocation.fallbacks, "libibverbs.so.1");
}

static void a_script_brings_its_interpreter(void **state)
{
    (void)state;
    put_elf("bin/perl", "");
    put("direct", "#! @/bin/perl -w -T\r\n");
    put("by-env", "#!/usr/bin/env perl\n");
    scan("./direct 7", "");
    assert_files("bin/perl direct");
    assert_list(&found.relocation.commands->argv, "@/bin/perl -w -T @/direct 7");
    assert_int_equal(found.relocation.commands->moved.count, 2);
    assert_int_equal(found.relocation.commands->moved.items[1], 2);
    scan("./by-env", "");
    assert_files("bin/perl by-env");
    assert_list(&found.relocation.commands->argv, "@/bin/perl @/by-env");
    assert_list(&found.relocation.prepended, "PATH=@/bin");
    put("split", "#!/usr/bin/env -S perl -w  -T\n");
    scan("./split", "");
    assert_files("bin/perl split");
    assert_list(&found.relocation.commands->argv, "@/bin/perl -w -T @/split");
    assert_int_equal(found.relocation.commands->argv.count, 4);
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
    assert_list(&found.relocation.commands->argv, "@/job");
    assert_int_equal(found.relocation.links.count, 4);
    assert_string_equal(found.relocation.links.items[2], "build/solve");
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

static void a_virtual_environment_brings_its_base(void **state)
{
    (void)state;
    put_elf("base/bin/python3.11", "");
    put("base/lib/python3.11/os.py", "");
    put("base/lib/python3.11/test/big.py", "");
    put("base/lib/python3.11/site-packages/shared.py", "");
    put("base/lib/python3.9/os.py", "");
    put_link("venv/bin/python", "@/base/bin/python3.11");
    put("venv/pyvenv.cfg", "home = @/base/bin\ninclude-system-site-packages = false\n");
    put_elf("venv/lib/fast.so", "libblas.so");
    put_elf("system/libblas.so", "");
    scan("venv/bin/python", "");
    assert_files("base/bin/python3.11 base/lib/python3.11/os.py system/libblas.so venv/bin/python "
                 "venv/lib/fast.so venv/pyvenv.cfg");
    assert_list(&found.relocation.replaced, "PYTHONHOME=@/base");
    put("venv/pyvenv.cfg", "home = @/base/bin\ninclude-system-site-packages = true\n");
    scan("venv/bin/python", "");
    assert_files("base/bin/python3.11 base/lib/python3.11/os.py "
                 "base/lib/python3.11/site-packages/shared.py system/libblas.so venv/bin/python "
                 "venv/lib/fast.so venv/pyvenv.cfg");
}

static void a_python_script_brings_the_modules_beside_it(void **state)
{
    (void)state;
    put_elf("bin/python3", "");
    put("src/main.py", "");
    put("src/notes.txt", "");
    put("src/package/__init__.py", "");
    put("src/package/table.csv", "");
    put("src/output/old.py", "");
    put("more/extra.py", "");
    scan("python3 src/main.py", "PYTHONPATH=more");
    assert_files(
        "bin/python3 more/extra.py src/main.py src/package/__init__.py src/package/table.csv");
    assert_list(&found.relocation.commands->argv, "@/bin/python3 @/src/main.py");
    assert_list(&found.relocation.prepended, "PATH=@/bin PYTHONPATH=@/more");
}

/* The help texts above the install are another's. */
static void plugins_come_from_the_librarys_own_install(void **state)
{
    (void)state;
    put_elf("opt/lib/libpmix.so.2", "");
    put_elf("opt/lib/pmix/mca_gds.so", "libhash.so");
    put("opt/lib/pmix/mca_gds.la", "");
    put("opt/share/readme", "");
    put("share/pmix/help.txt", "");
    put_elf("system/libhash.so", "");
    put_elf("solve", "RUNPATH=@/opt/lib libpmix.so.2");
    scan("./solve", "");
    assert_files("opt/lib/libpmix.so.2 opt/lib/pmix/mca_gds.so solve system/libhash.so");
    assert_list(&found.relocation.replaced, "PMIX_MCA_mca_base_component_path=@/opt/lib/pmix");
}

static void a_folders_name_is_not_a_pattern(void **state)
{
    (void)state;
    put_elf("v[2]/bin/python3.11", "RUNPATH=@/v[2]/lib libpmix.so.2");
    put("v[2]/lib/python3.11/os.py", "");
    put_elf("v[2]/lib/libpmix.so.2", "");
    put_elf("v[2]/lib/pmix/mca_gds.so", "");
    put("v2/lib/python3.11/other.py", "");
    scan("v[2]/bin/python3.11", "");
    assert_files("v[2]/bin/python3.11 v[2]/lib/libpmix.so.2 v[2]/lib/pmix/mca_gds.so "
                 "v[2]/lib/python3.11/os.py");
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

    assert_int_equal(hashes_fill_in(&found.manifest, "subject", &err), 0);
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
    assert_int_equal(hashes_fill_in(&found.manifest, "subject", &err), -1);
    assert_string_equal(err.text, "file changed while it was being sent; try again");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(origin_is_the_folder_of_the_real_program),
        IN_FOLDER(the_order_is_rpath_variable_runpath_system),
        IN_FOLDER(only_an_rpath_serves_the_libraries_of_libraries),
        IN_FOLDER(drivers_and_glibc_are_left_to_the_host),
        IN_FOLDER(a_script_brings_its_interpreter),
        IN_FOLDER(a_shell_script_brings_the_programs_that_it_names),
        IN_FOLDER(an_absolute_link_is_made_relative),
        IN_FOLDER(a_virtual_environment_brings_its_base),
        IN_FOLDER(a_python_script_brings_the_modules_beside_it),
        IN_FOLDER(plugins_come_from_the_librarys_own_install),
        IN_FOLDER(a_folders_name_is_not_a_pattern),
        IN_FOLDER(a_hash_is_remembered_until_the_file_changes),
        IN_FOLDER(a_file_that_may_still_change_is_read_again),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    forget();
    return failures;
}
