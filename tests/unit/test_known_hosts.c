#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "transport/ssh/config/files.h"
#include "transport/ssh/config/known_hosts.h"
#include "util/alloc.h"

#define RIGHT "AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB"
#define WRONG "AAAAC3NzaC1lZDI1NTE5AAAAIAICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgIC"
#define GOOD " ssh-ed25519 " RIGHT "\n"
#define BAD " ssh-ed25519 " WRONG "\n"
#define HASHED_N1                                                                                  \
    "|1|4gCquuCPkNBOuGH5uTvdL2ajb18=|Yh4SaGxDMQUxjADRdMiNlriZMPA=" /* by ssh-keygen -H */

enum {
    LEFT_TO_SSH = -1
};

static int deciding_line;

/* What becomes of a server called `name` that shows the RIGHT key. */
static int key_status(const char *text, const char *name)
{
    struct known_hosts *file = known_hosts_parse(text, "file");
    struct known_keys keys = {0};
    const struct known_key *entry = NULL;
    size_t size;
    char *blob = base64_decode(RIGHT, &size);

    known_hosts_find(file, name, &keys);
    known_hosts_free(file);
    int result = (int)known_keys_check(&keys, (struct bytes){blob, size}, &entry);

    deciding_line = entry ? entry->line : 0;
    if (keys.needs_openssh)
        result = LEFT_TO_SSH;
    known_keys_clear(&keys);
    free(blob);
    return result;
}

static void names_match_as_in_openssh(void **state)
{
    (void)state;
    assert_int_equal(key_status("n1" GOOD, "n1"), KEY_MATCHES);
    assert_int_equal(key_status("a,N1,b" GOOD, "n1"), KEY_MATCHES);
    assert_int_equal(key_status("n?,x" GOOD, "n1"), KEY_MATCHES);
    assert_int_equal(key_status("*.a*c" GOOD, "n1.abcbc"), KEY_MATCHES);
    assert_int_equal(key_status("n1" GOOD, "n10"), KEY_UNKNOWN);
    assert_int_equal(key_status("n[0-9]" GOOD, "n1"), KEY_UNKNOWN);
    assert_int_equal(key_status("*,!n1" GOOD, "n1"), KEY_UNKNOWN);
    assert_int_equal(key_status("!n2" GOOD, "n1"), KEY_UNKNOWN);
    assert_int_equal(key_status(HASHED_N1 GOOD, "n1"), KEY_MATCHES);
    assert_int_equal(key_status(HASHED_N1 GOOD, "n2"), KEY_UNKNOWN);
}

static void a_port_is_part_of_the_name(void **state)
{
    (void)state;
    assert_int_equal(key_status("[n1]:2222" GOOD, "[n1]:2222"), KEY_MATCHES);
    assert_int_equal(key_status("[n1]:2222" GOOD, "n1"), KEY_UNKNOWN);
    assert_int_equal(key_status("n1" GOOD "[n1]:2222" BAD, "[n1]:2222"), KEY_CHANGED);
}

static void one_equal_key_suffices_unless_it_is_revoked(void **state)
{
    (void)state;
    assert_int_equal(key_status("n1" BAD "n1" GOOD "n1" BAD, "n1"), KEY_MATCHES);
    assert_int_equal(key_status("# comment\n\nn1" BAD, "n1"), KEY_CHANGED);
    assert_int_equal(deciding_line, 3);
    assert_int_equal(key_status("n1" GOOD "@revoked *" GOOD, "n1"), KEY_REVOKED);
    assert_int_equal(key_status("@revoked *" GOOD "n1" GOOD, "n1"), KEY_REVOKED);
    assert_int_equal(key_status("@revoked *" BAD "n1" GOOD, "n1"), KEY_MATCHES);
    assert_int_equal(key_status("@revoked *" BAD, "n1"), KEY_UNKNOWN);
}

static void a_key_of_another_type_is_no_change(void **state)
{
    (void)state;
    assert_int_equal(key_status("n1 ssh-rsa AAAAB3NzaC1yc2EAAAABAwAAAAEH\n", "n1"), KEY_UNKNOWN);
}

static void layout_does_not_matter(void **state)
{
    (void)state;
    assert_int_equal(key_status(" \tn1\tssh-ed25519  " RIGHT " a comment", "n1"), KEY_MATCHES);
    assert_int_equal(key_status("n1 ssh-ed25519 " RIGHT "\r\n", "n1"), KEY_MATCHES);
    assert_int_equal(key_status("rubbish\n|1|x\n@\nn2 a b\nn1" GOOD, "n1"), KEY_MATCHES);
    assert_int_equal(key_status("#,n1" GOOD, "n1"), KEY_UNKNOWN);
}

static void what_is_unusual_is_left_to_ssh(void **state)
{
    (void)state;
    assert_int_equal(key_status("@cert-authority *" BAD "n1" BAD, "n1"), LEFT_TO_SSH);
    assert_int_equal(key_status("@novel n1" GOOD, "n1"), LEFT_TO_SSH);
    assert_int_equal(key_status("n1 ssh-rsa " RIGHT "\n", "n1"), LEFT_TO_SSH);
    assert_int_equal(key_status("n1" GOOD "@revoked * ED25519 " RIGHT "\n", "n1"), LEFT_TO_SSH);
    assert_int_equal(key_status("n1 ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEB\n", "n1"),
                     LEFT_TO_SSH);
}

static void an_overlong_pattern_spoils_its_line(void **state)
{
    char *text = xasprintf("n1,%01100d" GOOD, 0);

    (void)state;
    assert_int_equal(key_status(text, "n1"), KEY_UNKNOWN);
    free(text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_match_as_in_openssh),
        cmocka_unit_test(a_port_is_part_of_the_name),
        cmocka_unit_test(one_equal_key_suffices_unless_it_is_revoked),
        cmocka_unit_test(a_key_of_another_type_is_no_change),
        cmocka_unit_test(layout_does_not_matter),
        cmocka_unit_test(what_is_unusual_is_left_to_ssh),
        cmocka_unit_test(an_overlong_pattern_spoils_its_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
