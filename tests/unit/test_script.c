#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "transport/bootstrap/script.h"
#include "util/alloc.h"

static void expect_printed(const char *command, const char *expected)
{
    char printed[512] = "";
    FILE *shell = popen(command, "r");

    assert_non_null(shell);
    assert_int_equal(fread(printed, 1, sizeof printed - 1, shell), strlen(expected));
    pclose(shell);
    assert_string_equal(printed, expected);
}

static void every_byte_survives_the_shell(void **state)
{
    char bytes[256] = "";

    (void)state;
    for (int i = 1; i < 256; i++)
        bytes[i - 1] = (char)i;
    char *quoted = shell_quote(bytes), *command = xasprintf("printf %%s %s", quoted);

    expect_printed(command, bytes);
    free(command);
    free(quoted);
}

static void what_csh_and_fish_would_read_is_outside_the_quotes(void **state)
{
    char *quoted = shell_quote("a!b\\c'd");

    (void)state;
    assert_string_equal(quoted, "'a'\\!'b'\\\\'c'\\''d'");
    free(quoted);
}

static void a_daemon_path_stays_text(void **state)
{
    char *command = script_command(&(struct script){.daemon_path = "/x'; echo run; '$(echo run)"});

    (void)state;
    expect_printed(command, "\n" STATUS_LINE "missing\n");
    free(command);
}

static void a_silent_head_ends_the_wait_for_a_line(void **state)
{
    char *script = script_command(
        &(struct script){.daemon_path = "/x", .wait_seconds = 1, .checks_stdin = true});
    int silent[2];

    (void)state;
    assert_int_equal(pipe(silent), 0);
    char *command = xasprintf("%s <&%d", script, silent[0]);

    expect_printed(command, "\n" STATUS_LINE "speak\n\n" STATUS_LINE "deaf\n");
    close(silent[0]);
    close(silent[1]);
    free(command);
    free(script);
}

/* The copy, a shell script, comes line by line, and takes longer than the script waits in silence.
 */
static void a_slow_copy_is_waited_for(void **state)
{
    struct images images = {{{{"vax", .build_id = "ab"}, {.size = 5 << 14}}}, .count = 1};
    char *script =
        script_command(&(struct script){.images = &images, .wait_seconds = 1, .skips_cache = true});
    char *command = xasprintf(
        "export XDG_CACHE_HOME=$(mktemp -d); cd $XDG_CACHE_HOME; PATH=$PWD:$PATH; "
        "echo 'echo Linux vax' >uname; chmod +x uname; for i in 1 2 3 4 5; do sleep 0.4; "
        "printf '%%16383s\\n' 'echo ran'; done | (%s) | grep -c ^ran; rm -r $XDG_CACHE_HOME",
        script);

    (void)state;
    expect_printed(command, "5\n");
    free(command);
    free(script);
}

static void the_command_is_one_line_of_short_words(void **state)
{
    char id[] = "0123456789abcdef0123456789abcdef01234567";
    struct image image = {{"aarch64", "/lib64/ld-linux-x86-64.so.2", id}, {.size = 1 << 24}};
    struct images images = {{image, image}, .count = 2};
    /* With these options there is no shortcut, and the script is all but the whole command. */
    char *command = script_command(&(struct script){
        .images = &images, .wait_seconds = 154, .checks_stdin = true, .sends_key = true});

    (void)state;
    assert_null(strchr(command, '\n'));
    assert_in_range(strlen(command), 1, 4000); /* the longest word that BSD's csh takes */
    free(command);
}

static void statuses_are_whole_words(void **state)
{
    const char *detail;

    (void)state;
    assert_int_equal(script_read_status(STATUS_LINE "machine Linux s390x", &detail),
                     SCRIPT_WRONG_MACHINE);
    assert_string_equal(detail, "Linux s390x");
    assert_int_equal(script_read_status(STATUS_LINE "send", &detail), SCRIPT_WANTS_IMAGE);
    assert_int_equal(script_read_status(STATUS_LINE "sender", &detail), SCRIPT_SILENT);
    assert_int_equal(script_read_status("+ " STATUS_LINE "send", &detail), SCRIPT_SILENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_byte_survives_the_shell),
        cmocka_unit_test(what_csh_and_fish_would_read_is_outside_the_quotes),
        cmocka_unit_test(a_daemon_path_stays_text),
        cmocka_unit_test(a_silent_head_ends_the_wait_for_a_line),
        cmocka_unit_test(a_slow_copy_is_waited_for),
        cmocka_unit_test(the_command_is_one_line_of_short_words),
        cmocka_unit_test(statuses_are_whole_words),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
