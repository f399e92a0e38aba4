#include "transport/ssh/config/profile.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "transport/ssh/config/pattern.h"
#include "util/alloc.h"

enum {
    SSH_PORT = 22
};

/* A listed keyword rules out libssh2, unless its value is off or matches `fine`. If it has an
 * `override`, that option is given to ssh instead. */
struct keyword_rule {
    const char *keyword, *fine;
    const char *override;
};

static const struct keyword_rule rules[] = {
    {.keyword = "BindAddress"},
    {.keyword = "BindInterface"},
    {.keyword = "CanonicalizeHostname"},
    {.keyword = "CertificateFile"},
    {.keyword = "CheckHostIP"},
    {.keyword = "ControlPath"},
    {.keyword = "DynamicForward"},
    {.keyword = "ForwardAgent"},
    {.keyword = "GSSAPIDelegateCredentials"},
    {.keyword = "GSSAPIKeyExchange"},
    {.keyword = "KnownHostsCommand"},
    {.keyword = "LocalForward"},
    {.keyword = "NoHostAuthenticationForLocalhost"},
    {.keyword = "PermitLocalCommand"},
    {.keyword = "PKCS11Provider"},
    {.keyword = "PreferredAuthentications", .fine = "publickey*"},
    {.keyword = "ProxyCommand"},
    {.keyword = "ProxyJump"},
    {.keyword = "RefuseConnection"},
    {.keyword = "RemoteForward"},
    {.keyword = "RevokedHostKeys"},
    {.keyword = "SetEnv"},
    {.keyword = "Tunnel"},
    {.keyword = "VerifyHostKeyDNS"},
    {.keyword = "ForkAfterAuthentication", .override = "-oForkAfterAuthentication=no"},
    {.keyword = "RemoteCommand", .override = "-oRemoteCommand=none"},
    {.keyword = "StdinNull", .override = "-oStdinNull=no"},
};

static bool is(const char *text, const char *word)
{
    return strcmp(text, word) == 0;
}

static bool is_off(const char *value)
{
    return is(value, "no") || is(value, "false") || is(value, "none");
}

static struct ssh_profile *profile_create(void)
{
    struct ssh_profile profile = {.port = SSH_PORT, .family = AF_UNSPEC, .attempts = 1};

    return xmemdup(&profile, sizeof profile);
}

struct ssh_profile *profile_default(const char *user, int port, const char *const *lists)
{
    struct ssh_profile *profile = profile_create();

    profile->user = xstrdup(user);
    if (port)
        profile->port = port;
    for (int list = 0; list < LIST_COUNT; list++)
        profile->lists[list] = xstrdup(lists[list]);
    strv_split(&profile->identity_files,
               "~/.ssh/id_rsa ~/.ssh/id_ecdsa ~/.ssh/id_ecdsa_sk ~/.ssh/id_ed25519 "
               "~/.ssh/id_ed25519_sk",
               " ");
    strv_split(&profile->known_hosts_files,
               "~/.ssh/known_hosts ~/.ssh/known_hosts2 /etc/ssh/ssh_known_hosts "
               "/etc/ssh/ssh_known_hosts2",
               " ");
    return profile;
}

static void apply_rules(struct ssh_profile *profile, const char *keyword, const char *value)
{
    for (const struct keyword_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
        if (strcasecmp(keyword, rule->keyword) != 0 || is_off(value) ||
            (rule->fine && ssh_pattern_matches(rule->fine, value)))
            continue;
        if (rule->override)
            strv_add(&profile->overrides, rule->override);
        else
            profile->needs_openssh = rule->keyword;
    }
}

static void set_text(char **field, const char *value, const char *until)
{
    free(*field);
    *field = xstrndup(value, strcspn(value, until));
}

/* ssh prints the paths unquoted, so one with a space in it shows as a relative piece. */
static void add_known_hosts(struct ssh_profile *profile, const char *value)
{
    struct strv *files = &profile->known_hosts_files;

    if (!is_off(value))
        strv_split(files, value, " ");
    for (int i = 0; i < files->count; i++)
        if (files->items[i][0] != '/' && !starts_with(files->items[i], "~/"))
            profile->needs_openssh = "UserKnownHostsFile";
}

static void set_route(struct ssh_profile *profile, const char *keyword, const char *value)
{
    if (is(keyword, "hostname"))
        set_text(&profile->hostname, value, "");
    else if (is(keyword, "port"))
        parse_int(value, 1, 65535, &profile->port);
    else if (is(keyword, "connectionattempts"))
        parse_int(value, 1, 1 << 30, &profile->attempts);
    else if (is(keyword, "addressfamily") && !is(value, "any"))
        profile->family = is(value, "inet") ? AF_INET : AF_INET6;
    else if (is(keyword, "controlpath"))
        profile->shares_connection = !is_off(value);
    else if (is(keyword, "proxyjump") && !is_off(value))
        set_text(&profile->jump, value, ",");
    if ((is(keyword, "proxyjump") || is(keyword, "proxycommand")) && !is_off(value))
        profile->has_proxy = true;
}

static void set_login(struct ssh_profile *profile, const char *keyword, const char *value)
{
    int list = algorithm_list_named(keyword);

    if (list >= 0)
        set_text(&profile->lists[list], value, "");
    else if (is(keyword, "user"))
        set_text(&profile->user, value, "");
    else if (is(keyword, "hostkeyalias"))
        set_text(&profile->host_key_alias, value, "");
    else if (is(keyword, "identityagent"))
        set_text(&profile->agent, value, "");
    else if (is(keyword, "identitiesonly"))
        profile->identities_only = !is_off(value);
    else if (is(keyword, "identityfile"))
        strv_add(&profile->identity_files, value);
    else if (is(keyword, "userknownhostsfile") || is(keyword, "globalknownhostsfile"))
        add_known_hosts(profile, value);
    else if (is(keyword, "pubkeyauthentication") && is_off(value))
        profile->needs_openssh = "PubkeyAuthentication";
}

struct ssh_profile *profile_parse(const char *printed, bool for_one_host)
{
    struct ssh_profile *profile = profile_create();
    CLEANUP(strv_clear) struct strv lines = {0};

    strv_split(&lines, printed, "\n");
    for (int i = 0; i < lines.count; i++) {
        char *value = lines.items[i];
        const char *keyword = strsep(&value, " ");

        if (value == NULL || (is(keyword, "hostname") && !for_one_host))
            continue;
        apply_rules(profile, keyword, value);
        set_route(profile, keyword, value);
        set_login(profile, keyword, value);
    }
    return profile;
}

void profile_free(void *ssh_profile)
{
    CLEANUP_FREE struct ssh_profile *profile = ssh_profile;

    for (int list = 0; list < LIST_COUNT; list++)
        free(profile->lists[list]);
    free(profile->user);
    free(profile->hostname);
    free(profile->host_key_alias);
    free(profile->jump);
    free(profile->agent);
    strv_clear(&profile->identity_files);
    strv_clear(&profile->known_hosts_files);
    strv_clear(&profile->overrides);
}
