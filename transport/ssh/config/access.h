/* The ssh settings and keys for logging in to one host. They do not change once made, and are
 * reference-counted, so that a link's thread can outlive the link. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_ACCESS_H
#define MUSTER_TRANSPORT_SSH_CONFIG_ACCESS_H

#include <stdatomic.h>

#include "transport/ssh/config/algorithms.h"
#include "transport/ssh/config/identity.h"
#include "transport/ssh/config/known_hosts.h"

struct ssh_access {
    atomic_int holders;
    char *destination; /* the words that name the host to ssh, for advice: "-p 2222 me@n1" */
    char *user, *hostname;
    int port, family, attempts;
    char *needs_openssh; /* why the host needs the OpenSSH client; NULL if libssh2 may try */

    /* For the OpenSSH client. */
    char *jump;
    bool has_proxy, shares_connection;
    struct strv overrides;
    const char *ciphers; /* or NULL */

    /* For libssh2. */
    char *known_name;
    struct known_keys known;
    struct strv algorithms[LIST_COUNT];
    struct identity **identities;
    int identity_count;
    char *agent; /* its socket, or NULL */
    bool identities_only;
    char *authorized_keys; /* the path of the local file; NULL for a login as another user */
};

struct ssh_access *access_hold(struct ssh_access *access);
void access_release(struct ssh_access *access); /* accepts NULL */

/* Whether libssh2 may offer this key, given as "TYPE BASE64". */
bool access_allows_key(const struct ssh_access *access, const char *public_key);

bool access_names_key(const struct ssh_access *access, const char *public_key);

/* Why libssh2 should not try to log in with the user's key files and `agent_keys`; NULL if it
 * should. With `has_no_fallback`, any key that libssh2 can sign with is enough. May read a file. */
const char *access_check_keys(const struct ssh_access *access, const struct strv *agent_keys,
                              bool has_no_fallback);

/* Says that the host refused the user's keys, and what to do. */
void access_explain_refusal(const struct ssh_access *access, struct error *err);

#endif
