#include "transport/ssh/config/setup.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/ssh/config/files.h"
#include "transport/ssh/config/pattern.h"
#include "transport/ssh/config/profile.h"
#include "transport/ssh/config/scan.h"
#include "util/alloc.h"
#include "util/os/account.h"
#include "util/table.h"

struct ssh_setup {
    char *user, *home; /* from the account, as ssh takes them: not from $HOME */
    struct ssh_config *config;
    struct table profiles;     /* by group */
    struct table known_hosts;  /* by path */
    struct table identities;   /* by path */
    bool may_read, lacks_file; /* during one setup_access() */
};

/* ssh refuses a configuration file that someone else could have written. */
static bool read_config_file(const char *path, struct strv *texts)
{
    struct stat status;
    char *text = ssh_file_read(path, &status);

    if (text == NULL)
        return errno == ENOENT;
    strv_take(texts, text);
    return text[0] == '\0' ||
           ((status.st_uid == 0 || status.st_uid == getuid()) && !(status.st_mode & S_IWOTH));
}

static bool read_included(const char *pattern, struct strv *texts)
{
    CLEANUP(globfree) glob_t found = {0};
    int result = glob(pattern, 0, NULL, &found);
    bool good = result == 0 || result == GLOB_NOMATCH;

    for (size_t i = 0; good && i < found.gl_pathc; i++)
        good = read_config_file(found.gl_pathv[i], texts);
    return good;
}

static void scan_file(struct ssh_setup *setup, const char *name, const char *directory_name)
{
    CLEANUP_FREE char *path = ssh_file_path(name, setup->home);
    CLEANUP_FREE char *directory = ssh_file_path(directory_name, setup->home);
    CLEANUP(strv_clear) struct strv texts = {0};

    if (!read_config_file(path, &texts))
        ssh_config_require(setup->config, NEED_HOST_QUERY);
    if (texts.count)
        ssh_config_scan(setup->config, texts.items[0],
                        &(struct config_source){read_included, setup->home, directory});
}

/* Returns the file that -F names, if any. */
static const char *scan_options(struct ssh_config *config, const struct strv *options)
{
    const char *file = NULL;

    for (int i = 0; i < options->count; i++) {
        const char *word = options->items[i];
        bool is_flags = word[0] == '-' && word[1] != 'o';

        ssh_config_require(config, NEED_GROUP_QUERY);
        if (starts_with(word, "-F"))
            file = word[2] ? word + 2 : options->items[i + 1];
        else if ((is_flags && strchr(word, 'F')) || strchr(word, '%') ||
                 strcasestr(word, "hostname"))
            ssh_config_require(config, NEED_HOST_QUERY);
    }
    return file;
}

struct ssh_setup *setup_create(const struct strv *options)
{
    struct ssh_setup *setup = xcalloc(1, sizeof *setup);
    const struct passwd *account = account_own();

    setup->user = xstrdup(account ? account->pw_name : "");
    setup->home = xstrdup(account ? account->pw_dir : "");
    setup->config = ssh_config_create();
    if (account == NULL) /* ssh will say what is wrong */
        ssh_config_require(setup->config, NEED_GROUP_QUERY);
    const char *file = scan_options(setup->config, options);

    scan_file(setup, file ? file : "~/.ssh/config", "~/.ssh");
    if (file == NULL)
        scan_file(setup, "/etc/ssh/ssh_config", "/etc/ssh");
    return setup;
}

void setup_free(struct ssh_setup *setup)
{
    if (setup == NULL)
        return;
    table_clear(&setup->profiles, profile_free);
    table_clear(&setup->known_hosts, known_hosts_free);
    table_clear(&setup->identities, identity_release);
    ssh_config_free(setup->config);
    free(setup->user);
    free(setup->home);
    free(setup);
}

static struct config_view view_of(const struct ssh_setup *setup, const struct link_target *target)
{
    struct config_view view = ssh_config_view(setup->config, target->name);
    CLEANUP_FREE char *lines = view.group;

    view.group = xasprintf("%s %d %s", lines, target->port, target->user ? target->user : "");
    return view;
}

char *setup_group(const struct ssh_setup *setup, const struct link_target *target)
{
    return view_of(setup, target).group;
}

void setup_learn(struct ssh_setup *setup, const struct link_target *target, const char *printed)
{
    struct config_view view = view_of(setup, target);

    if (table_get(&setup->profiles, view.group) == NULL)
        table_put(&setup->profiles, view.group,
                  profile_parse(printed, view.need == NEED_HOST_QUERY));
    free(view.group);
}

static void find_known_keys(struct ssh_setup *setup, struct ssh_access *access, const char *name)
{
    CLEANUP_FREE char *path = ssh_file_path(name, setup->home);
    struct known_hosts *file = table_get(&setup->known_hosts, path);

    setup->lacks_file |= file == NULL && !setup->may_read;
    if (file == NULL && setup->may_read) {
        struct stat status;
        CLEANUP_FREE char *text = ssh_file_read(path, &status);

        /* ssh too passes over such a file. Any other failure might hide a revoked key. */
        if (text || errno == ENOENT || errno == ENOTDIR || errno == EACCES) {
            file = known_hosts_parse(text ? text : "", path);
            table_put(&setup->known_hosts, path, file);
        }
    }
    if (file)
        known_hosts_find(file, access->known_name, &access->known);
    else
        access->known.needs_openssh = "a known_hosts file cannot be read as plain text";
}

static void add_identity(struct ssh_setup *setup, struct ssh_access *access, const char *name)
{
    CLEANUP_FREE char *path = ssh_file_path(name, setup->home);
    struct identity *identity = table_get(&setup->identities, path);

    if (identity == NULL && setup->may_read)
        table_put(&setup->identities, path, identity = identity_load(name, path));
    if (identity == NULL) {
        setup->lacks_file = true;
    } else if (identity->exists || identity->public_key) {
        identity->holders++;
        *APPEND(access->identities, access->identity_count) = identity;
    }
}

/* Expands the tokens that are common in IdentityFile. With any other, the file is not found and
 * the login falls to ssh. */
static char *expand_tokens(const struct ssh_setup *setup, const struct ssh_access *access,
                           const char *name)
{
    static const char tokens[] = "dhru%";
    const char *values[] = {setup->home, access->hostname, access->user, setup->user, "%"};
    struct text text;
    FILE *out = text_open(&text);

    for (; *name; name++) {
        const char *token = name[0] == '%' && name[1] ? strchr(tokens, name[1]) : NULL;

        if (token) {
            fputs(values[token - tokens], out);
            name++;
        } else {
            fputc(*name, out);
        }
    }
    return text_close(&text);
}

static char *find_agent(const struct ssh_setup *setup, const char *setting)
{
    if (setting == NULL || strcmp(setting, "SSH_AUTH_SOCK") == 0)
        setting = "$SSH_AUTH_SOCK";
    const char *path = setting[0] == '$' ? getenv(setting + 1) : setting;

    if (path == NULL || path[0] == '\0' || strcmp(path, "none") == 0)
        return NULL;
    return ssh_file_path(path, setup->home);
}

/* Keeps the types that are on file, up to the first that ssh would choose and libssh2 cannot. */
static void narrow_host_keys(struct ssh_access *access)
{
    struct strv *allowed = &access->algorithms[LIST_HOST_KEYS], kept = {0};

    for (int i = 0; i < allowed->count; i++) {
        if (starts_with(allowed->items[i], "rsa-") &&
            known_keys_have_type(&access->known, "ssh-rsa"))
            break;
        if (known_keys_have_type(&access->known, allowed->items[i]))
            strv_add(&kept, allowed->items[i]);
    }
    strv_clear(allowed);
    *allowed = kept;
}

static const char *keys_need_openssh(const struct ssh_access *access)
{
    if (access->known.needs_openssh)
        return access->known.needs_openssh;
    if (access->known.count == 0)
        return "its host key is not in known_hosts";
    if (access->algorithms[LIST_HOST_KEYS].count == 0)
        return "known_hosts has no usable Ed25519 or ECDSA host key for it";
    for (int i = 0; i < access->identity_count; i++)
        if (access->identities[i]->has_certificate)
            return "your key has a certificate";
    return NULL;
}

static void add_keys(struct ssh_setup *setup, struct ssh_access *access,
                     const struct ssh_profile *profile)
{
    if (profile->host_key_alias)
        access->known_name = xstrdup(profile->host_key_alias);
    else if (access->port != 22)
        access->known_name = xasprintf("[%s]:%d", access->hostname, access->port);
    else
        access->known_name = xstrdup(access->hostname);
    lower_case(access->known_name);
    for (int i = 0; !profile->needs_openssh && i < profile->known_hosts_files.count; i++)
        find_known_keys(setup, access, profile->known_hosts_files.items[i]);
    for (int i = 0; i < profile->identity_files.count; i++) {
        CLEANUP_FREE char *name = expand_tokens(setup, access, profile->identity_files.items[i]);

        add_identity(setup, access, name);
    }
    for (int list = 0; list < LIST_COUNT; list++)
        algorithms_choose(list, profile->lists[list], &access->algorithms[list]);
    narrow_host_keys(access);
}

static char *destination_text(const struct link_target *target)
{
    const char *user = target->user ? target->user : "", *at = target->user ? "@" : "";

    return target->port ? xasprintf("-p %d %s%s%s", target->port, user, at, target->name)
                        : xasprintf("%s%s%s", user, at, target->name);
}

static struct ssh_access *make_access(struct ssh_setup *setup, const struct link_target *target,
                                      const struct ssh_profile *profile)
{
    struct ssh_access *access = xmalloc(sizeof *access);

    *access = (struct ssh_access){
        .holders = 1,
        .destination = destination_text(target),
        .user = xstrdup(profile->user ? profile->user : setup->user),
        .hostname = xstrdup(profile->hostname ? profile->hostname : target->name),
        .port = profile->port,
        .family = profile->family,
        .attempts = profile->attempts,
        .jump = xstrdup(profile->jump),
        .has_proxy = profile->has_proxy,
        .shares_connection = profile->shares_connection,
        .ciphers = algorithms_ciphers_for_openssh(profile->lists[LIST_CIPHERS]),
        .agent = find_agent(setup, profile->agent),
        .identities_only = profile->identities_only,
    };
    if (strcmp(access->user, setup->user) == 0)
        access->authorized_keys = ssh_file_path("~/.ssh/authorized_keys", setup->home);
    strv_add_all(&access->overrides, &profile->overrides);
    add_keys(setup, access, profile);
    access->needs_openssh = profile->needs_openssh
                                ? xasprintf("ssh_config sets %s", profile->needs_openssh)
                                : xstrdup(keys_need_openssh(access));
    return access;
}

struct ssh_access *setup_access(struct ssh_setup *setup, const struct link_target *target,
                                bool may_read)
{
    struct config_view view = view_of(setup, target);
    struct ssh_profile *profile = table_get(&setup->profiles, view.group);

    if (profile == NULL && view.need == NEED_NOTHING) {
        profile = profile_default(target->user, target->port, view.lists);
        table_put(&setup->profiles, view.group, profile);
    }
    free(view.group);
    setup->may_read = may_read;
    setup->lacks_file = false;
    struct ssh_access *access = profile ? make_access(setup, target, profile) : NULL;
    if (!setup->lacks_file)
        return access;
    access_release(access);
    return NULL;
}
