#include "transport/ssh/config/access.h"

#include <stdlib.h>
#include <string.h>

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
    free(access);
}

bool access_allows_key(const struct ssh_access *access, const char *public_key)
{
    char *type = xstrndup(public_key, strcspn(public_key, " "));
    bool allowed = strv_has(&access->algorithms[LIST_USER_KEYS], type);

    free(type);
    return allowed;
}

void access_explain_refusal(const struct ssh_access *access, struct error *err)
{
    const struct identity *locked = NULL, *exposed = NULL;
    struct strv tried = {0};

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
    char *names = strv_join(&tried, ", ");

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
    free(names);
    strv_clear(&tried);
}
