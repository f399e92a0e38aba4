#include "transport/ssh/config/algorithms.h"

#include <string.h>
#include <sys/auxv.h>

#include "transport/ssh/config/pattern.h"
#include "util/alloc.h"

#define CHACHA "chacha20-poly1305@openssh.com"
#define COUNTER "aes128-ctr,aes192-ctr,aes256-ctr"
#define GCM "aes128-gcm@openssh.com,aes256-gcm@openssh.com"

/* The candidates are all among ssh's own defaults, and the quickest come first: sshd spends less
 * time on P-256 than on Curve25519. Not every version of libssh2 has them all.
 * Host keys keep ssh's order, so that both judge the same key of a host. */
static const struct {
    const char *keyword, *candidates;
} lists[LIST_COUNT] = {
    [LIST_KEX] = {"KexAlgorithms",
                  "ecdh-sha2-nistp256,curve25519-sha256,curve25519-sha256@libssh.org,"
                  "ecdh-sha2-nistp384,ecdh-sha2-nistp521,diffie-hellman-group14-sha256,"
                  "diffie-hellman-group16-sha512,diffie-hellman-group18-sha512,"
                  "diffie-hellman-group-exchange-sha256"},
    [LIST_CIPHERS] = {"Ciphers", CHACHA "," COUNTER "," GCM},
    [LIST_MACS] = {"MACs", "hmac-sha2-256,hmac-sha2-512,hmac-sha2-256-etm@openssh.com,"
                           "hmac-sha2-512-etm@openssh.com,hmac-sha1"},
    [LIST_HOST_KEYS] = {"HostKeyAlgorithms", "ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,"
                                             "ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256"},
    [LIST_USER_KEYS] = {"PubkeyAcceptedAlgorithms",
                        "ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521"},
};

int algorithm_list_named(const char *keyword)
{
    if (strcasecmp(keyword, "PubkeyAcceptedKeyTypes") == 0) /* its name before OpenSSH 8.5 */
        return LIST_USER_KEYS;
    for (int list = 0; list < LIST_COUNT; list++)
        if (strcasecmp(keyword, lists[list].keyword) == 0)
            return list;
    return -1;
}

const char *algorithm_list_keyword(enum algorithm_list list)
{
    return lists[list].keyword;
}

static void add_matching(struct strv *chosen, const struct strv *candidates, const char *pattern,
                         const struct strv *removed)
{
    for (int i = 0; i < candidates->count; i++) {
        const char *name = candidates->items[i];

        if (ssh_pattern_matches(pattern, name) && !ssh_patterns_match(removed, name))
            strv_add_once(chosen, name);
    }
}

void algorithms_choose(enum algorithm_list list, const char *setting, struct strv *chosen)
{
    CLEANUP(strv_clear) struct strv candidates = {0}, wanted = {0}, removed = {0};

    if (setting == NULL)
        setting = "+";
    bool amends = strspn(setting, "+-^") > 0;

    strv_split(&candidates, lists[list].candidates, ",");
    if (setting[0] != '+')
        strv_split(setting[0] == '-' ? &removed : &wanted, setting + amends, ",");
    if (amends)
        strv_add(&wanted, "*");
    for (int i = 0; i < wanted.count; i++)
        add_matching(chosen, &candidates, wanted.items[i], &removed);
}

static bool has_aes_instructions(void)
{
#if defined(__x86_64__)
    return __builtin_cpu_supports("aes");
#elif defined(__aarch64__)
    return getauxval(AT_HWCAP) & HWCAP_AES;
#else
    return false;
#endif
}

const char *algorithms_ciphers_for_openssh(const char *setting)
{
    static const char *const defaults[] = {
        CHACHA "," COUNTER "," GCM, /* before OpenSSH 10 */
        CHACHA "," GCM "," COUNTER,
    };
    bool is_default = false;

    for (int i = 0; setting && i < COUNT_OF(defaults); i++)
        is_default |= strcmp(setting, defaults[i]) == 0;
    return is_default && has_aes_instructions() ? GCM "," CHACHA "," COUNTER : NULL;
}
