#include "transport/ssh/config/access.h"

#include <stdlib.h>
#include <string.h>

#include "transport/ssh/config/files.h"
#include "util/alloc.h"

struct ssh_access *access_hold(struct ssh_access *access)
{
    atomic_fetch_add(&access->holders, 1);
    return access;
}

void access_release(struct ssh_access *access)
{
    if (access == NULL || atomic_fetch_sub(&access->holders, 1) > 1)
        return;
    for (int list = 0; list < LIST_COUNT; list++)
        strv_clear(&access->algorithms[list]);
    for (int i = 0; i < access->identity_count; i++)
        identity_release(access->identities[i]);
    free(access->identities);
    known_keys_clear(&access->known);
    strv_clear(&access->overrides);
    free(access->destination);
    free(access->user);
    free(access->hostname);
    free(access->needs_openssh);
    free(access->jump);
    free(access->known_name);
    free(access->agent);
    free(access->authorized_keys);
    free(access);
}

bool access_allows_key(const struct ssh_access *access, const char *public_key)
{
    CLEANUP_FREE char *type = xstrndup(public_key, strcspn(public_key, " "));

    return strv_has(&access->algorithms[LIST_USER_KEYS], type);
}

bool access_names_key(const struct ssh_access *access, const char *public_key)
{
    for (int i = 0; i < access->identity_count; i++)
        if (access->identities[i]->public_key &&
            strcmp(access->identities[i]->public_key, public_key) == 0)
            return true;
    return false;
}

/* Lists the keys that libssh2 can sign with, and returns whether ssh has others besides. */
static bool sort_keys(const struct ssh_access *access, const struct strv *agent_keys,
                      struct strv *usable)
{
    bool has_others = false;

    for (int i = 0; i < agent_keys->count; i++) {
        const char *key = agent_keys->items[i];

        if (access->identities_only && !access_names_key(access, key))
            continue;
        if (access_allows_key(access, key))
            strv_add(usable, key);
        else
            has_others = true;
    }
    for (int i = 0; i < access->identity_count; i++) {
        const struct identity *file = access->identities[i];

        if (file->signer && access_allows_key(access, file->public_key))
            strv_add(usable, file->public_key);
        else if (!file->public_key || !strv_has(usable, file->public_key))
            has_others |= file->exists && !file->is_exposed;
    }
    return has_others;
}

static bool authorizes_any(const char *path, const struct strv *keys)
{
    struct stat status;
    CLEANUP(strv_clear) struct strv lines = {0};
    CLEANUP_FREE char *text = path ? ssh_file_read(path, &status) : NULL;
    bool is_listed = false;

    strv_split(&lines, text, "\n");
    for (int i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");

        for (int j = 0; j < keys->count; j++)
            is_listed |= line[0] != '#' && strstr(line, keys->items[j]);
    }
    return is_listed;
}

/* sshd penalizes the source of a failed login, and only a login can show which keys a host accepts.
 * But a cluster's hosts mostly have the same authorized_keys as this machine. */
const char *access_check_keys(const struct ssh_access *access, const struct strv *agent_keys,
                              bool has_no_fallback)
{
    CLEANUP(strv_clear) struct strv usable = {0};
    bool has_others = sort_keys(access, agent_keys, &usable);
    const char *problem = NULL;

    if (usable.count == 0)
        problem = "you have no Ed25519 or ECDSA key in the agent, or without a passphrase";
    else if (has_others && !has_no_fallback && !authorizes_any(access->authorized_keys, &usable))
        problem = "it may want one of your keys that libssh2 cannot use";
    return problem;
}

void access_explain_refusal(const struct ssh_access *access, struct error *err)
{
    const struct identity *locked = NULL, *exposed = NULL;
    CLEANUP(strv_clear) struct strv tried = {0};

    for (int i = 0; i < access->identity_count; i++) {
        const struct identity *identity = access->identities[i];

        if (identity->is_exposed)
            exposed = identity;
        else if (identity->has_passphrase)
            locked = identity;
        else if (identity->exists)
            strv_add(&tried, identity->name);
    }
    if (access->agent)
        strv_add(&tried, "the agent");
    CLEANUP_FREE char *names = strv_join(&tried, ", ");

    if (exposed)
        error_set(err, "ssh ignores your key %s, which others can read; run: chmod 600 %s",
                  exposed->name, exposed->name);
    else if (locked)
        error_set(err,
                  "ssh could not log in: your key %s has a passphrase; run: ssh-add %s (if the "
                  "agent has it already: ssh-copy-id %s)",
                  locked->name, locked->name, access->destination);
    else if (tried.count == 0)
        error_set(err, "you have no ssh key; run: ssh-keygen, then ssh-copy-id %s",
                  access->destination);
    else
        error_set(err, "ssh refused your key (tried %s); run: ssh-copy-id %s", names,
                  access->destination);
}
