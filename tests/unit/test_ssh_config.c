#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "transport/ssh/config/profile.h"
#include "transport/ssh/config/scan.h"

static bool read_included(const char *glob, struct strv *texts)
{
    if (strcmp(glob, "/home/me/.ssh/port") == 0)
        strv_add(texts, "Port 1\nHost n2\nUser two\n");
    if (strcmp(glob, "/home/me/.ssh/self") == 0)
        strv_add(texts, "Include self self self");
    return strcmp(glob, "/unreadable") != 0;
}

static struct ssh_config *scan(const char *text)
{
    struct ssh_config *config = ssh_config_create();

    ssh_config_scan(config, text,
                    &(struct config_source){read_included, "/home/me", "/home/me/.ssh"});
    return config;
}

static enum config_need need(const char *text, const char *host)
{
    struct ssh_config *config = scan(text);
    struct config_view view = ssh_config_view(config, host);

    free(view.group);
    ssh_config_free(config);
    return view.need;
}

static bool share_a_group(const char *text, const char *first, const char *second)
{
    struct ssh_config *config = scan(text);
    char *one = ssh_config_view(config, first).group;
    char *other = ssh_config_view(config, second).group;
    bool same = strcmp(one, other) == 0;

    free(one);
    free(other);
    ssh_config_free(config);
    return same;
}

static void stock_files_need_no_query(void **state)
{
    (void)state;
    assert_int_equal(need("Include /etc/ssh/ssh_config.d/*.conf\n\nHost *\n# Port 22\n"
                          "    SendEnv LANG LC_*\n    HashKnownHosts yes\r\n"
                          "    GSSAPIAuthentication=yes\n KexAlgorithms -diffie-hellman-*  ",
                          "n1"),
                     NEED_NOTHING);
    assert_int_equal(need("Match exec true\nSendEnv A\nHost git\nUser git", "n1"), NEED_NOTHING);
}

static void blocks_apply_by_pattern(void **state)
{
    const char *text = "Host = n* \"a b\" !n3 # c\n User me\nHost n2\n Port 2\n";

    (void)state;
    assert_int_equal(need(text, "n1"), NEED_GROUP_QUERY);
    assert_int_equal(need(text, "a b"), NEED_GROUP_QUERY);
    assert_int_equal(need(text, "n3"), NEED_NOTHING);
    assert_int_equal(need(text, "c"), NEED_NOTHING);
    assert_true(share_a_group(text, "n1", "n4"));
    assert_false(share_a_group(text, "n1", "n2"));
}

static void an_include_stays_within_its_block(void **state)
{
    (void)state;
    assert_int_equal(need("Host n1\nInclude port", "n1"), NEED_GROUP_QUERY);
    assert_int_equal(need("Host n1\nInclude ~/.ssh/port", "n2"), NEED_NOTHING);
    assert_false(share_a_group("Include port", "n1", "n2"));
    assert_false(share_a_group("Host n1\nInclude port\nHost *\nUser me", "n1", "n3"));
}

static void some_lines_need_a_query_for_each_host(void **state)
{
    static const char *const texts[] = {
        "HostName %h.example",
        "CanonicalizeHostname yes",
        "Match host n1\nCiphers aes128-ctr",
        "UserKnownHostsFile /%h",
        "Include /unreadable",
        "Include self",
        "Include ${HOME}/x",
        "Host \"open\nSendEnv A",
        "Host a\\ b\nSendEnv A",
        "Match user a\nInclude port",
    };

    (void)state;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        assert_int_equal(need(texts[i], "n1"), NEED_HOST_QUERY);
        assert_false(share_a_group(texts[i], "n1", "n3"));
    }
    assert_int_equal(need("Match final all\nCiphers aes128-ctr", "n1"), NEED_GROUP_QUERY);
    assert_int_equal(need("ProxyCommand nc %h %p", "n1"), NEED_GROUP_QUERY);
    assert_int_equal(need("NewKeyword yes", "n1"), NEED_GROUP_QUERY);
}

static void the_first_algorithm_list_wins(void **state)
{
    struct ssh_config *config = scan("Host n2\nCiphers a\nHost *\nCIPHERS b\nCiphers c\n");
    struct config_view view = ssh_config_view(config, "n1");

    (void)state;
    assert_string_equal(view.lists[LIST_CIPHERS], "b");
    assert_null(view.lists[LIST_MACS]);
    free(view.group);
    ssh_config_free(config);
}

static void expect_keys(const char *setting, const char *expected)
{
    struct strv chosen = {0};

    algorithms_choose(LIST_USER_KEYS, setting, &chosen);
    char *text = strv_join(&chosen, ",");

    assert_string_equal(text, expected);
    free(text);
    strv_clear(&chosen);
}

static void algorithm_lists_take_every_form(void **state)
{
#define NIST(bits) "ecdsa-sha2-nistp" #bits
    (void)state;
    expect_keys(NULL, "ssh-ed25519," NIST(256) "," NIST(384) "," NIST(521));
    expect_keys("+ssh-rsa", "ssh-ed25519," NIST(256) "," NIST(384) "," NIST(521));
    expect_keys("-ecdsa-*,other", "ssh-ed25519");
    expect_keys("^*521", NIST(521) ",ssh-ed25519," NIST(256) "," NIST(384));
    expect_keys(NIST(384) ",ssh-rsa,ssh-ed25519", NIST(384) ",ssh-ed25519");
    expect_keys("ssh-rsa", "");
}

static void printed_settings_are_read(void **state)
{
    struct ssh_profile *profile =
        profile_parse("user me\nhostname n1\nport 2222\ncheckhostip no\ntunnel false\n"
                      "identityfile ~/a key\nuserknownhostsfile /a ~/b\nremotecommand tmux\n"
                      "preferredauthentications publickey,password\n",
                      false);

    (void)state;
    assert_null(profile->needs_openssh);
    assert_null(profile->hostname);
    assert_int_equal(profile->port, 2222);
    assert_string_equal(profile->identity_files.items[0], "~/a key");
    assert_int_equal(profile->known_hosts_files.count, 2);
    assert_string_equal(profile->overrides.items[0], "-oRemoteCommand=none");
    profile_free(profile);
}

static void settings_that_only_ssh_obeys_are_noticed(void **state)
{
    static const char *const lines[] = {
        "proxyjump a",         "checkhostip yes",           "revokedhostkeys /x",
        "knownhostscommand x", "userknownhostsfile /a b/c", "pubkeyauthentication false",
    };

    (void)state;
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        struct ssh_profile *profile = profile_parse(lines[i], true);

        assert_non_null(profile->needs_openssh);
        profile_free(profile);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stock_files_need_no_query),
        cmocka_unit_test(blocks_apply_by_pattern),
        cmocka_unit_test(an_include_stays_within_its_block),
        cmocka_unit_test(some_lines_need_a_query_for_each_host),
        cmocka_unit_test(the_first_algorithm_list_wins),
        cmocka_unit_test(algorithm_lists_take_every_form),
        cmocka_unit_test(printed_settings_are_read),
        cmocka_unit_test(settings_that_only_ssh_obeys_are_noticed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
