#include "transport/ssh/client/login.h"

#include <errno.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ssh/client/advice.h"
#include "transport/ssh/config/files.h"
#include "util/alloc.h"

static int unable(struct connection *connection, const char *what, struct ending *ending)
{
    char *detail;

    libssh2_session_last_error(connection->session, &detail, NULL, 0);
    ending->outcome = OUTCOME_UNABLE;
    return fail(&ending->why, "libssh2 could not %s (%s)", what,
                connection->ended ? "the server hung up" : detail);
}

/* libssh2 would drop the names that it lacks itself, but 1.10 does so with an overlapping copy. */
static int prefer(LIBSSH2_SESSION *session, int method, const struct strv *wanted)
{
    const char **supported = NULL;
    int count = libssh2_session_supported_algs(session, method, &supported);
    CLEANUP(strv_clear) struct strv shared = {0};

    for (int i = 0; i < wanted->count; i++)
        for (int j = 0; j < count; j++)
            if (strcmp(wanted->items[i], supported[j]) == 0)
                strv_add(&shared, supported[j]);
    CLEANUP_FREE char *names = strv_join(&shared, ",");
    int result = shared.count ? libssh2_session_method_pref(session, method, names) : -1;

    libssh2_free(session, supported);
    return result;
}

static int choose_algorithms(const struct ssh_access *access, struct connection *connection,
                             struct ending *ending)
{
    static const struct {
        int method;
        enum algorithm_list list;
    } choices[] = {
        {LIBSSH2_METHOD_KEX, LIST_KEX},          {LIBSSH2_METHOD_HOSTKEY, LIST_HOST_KEYS},
        {LIBSSH2_METHOD_CRYPT_CS, LIST_CIPHERS}, {LIBSSH2_METHOD_CRYPT_SC, LIST_CIPHERS},
        {LIBSSH2_METHOD_MAC_CS, LIST_MACS},      {LIBSSH2_METHOD_MAC_SC, LIST_MACS},
    };

    for (int i = 0; i < COUNT_OF(choices); i++) {
        if (prefer(connection->session, choices[i].method, &access->algorithms[choices[i].list])) {
            ending->outcome = OUTCOME_UNABLE;
            return fail(&ending->why, "libssh2 has none of the %s in ssh_config",
                        algorithm_list_keyword(choices[i].list));
        }
    }
    return 0;
}

/* At the first use of each kind of algorithm, OpenSSL builds tables of all that it has. The results
 * do not matter. */
static void use_each_algorithm(void)
{
    unsigned char key[16], mac[EVP_MAX_MD_SIZE];
    EVP_CIPHER_CTX *cipher = must_have(EVP_CIPHER_CTX_new());

    if (RAND_bytes(key, sizeof key) == 1 && RAND_priv_bytes(key, sizeof key) == 1) {
        EVP_EncryptInit(cipher, EVP_aes_128_ctr(), key, key);
        HMAC(EVP_sha256(), key, sizeof key, key, sizeof key, mac, NULL);
    }
    EVP_CIPHER_CTX_free(cipher);
}

/* Does OpenSSL's first-time work while sshd starts up, for which the login must wait anyway. */
static void prepare_crypto(const struct ssh_access *access)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, use_each_algorithm);
    for (int i = 0; i < access->identity_count; i++)
        if (access->identities[i]->signer)
            signer_prepare(access->identities[i]->signer);
}

static int exchange_keys(struct login *login, struct connection *connection, struct ending *ending)
{
    login->stage = "a connection to its ssh port";
    int result = connection_connect(connection, &login->addresses, login->connect_timeout);

    if (result == EMFILE) {
        advise_no_descriptors(ending);
        return -1;
    }
    if (result) {
        advise_unreachable(login->access, strerror(result), ending);
        return -1;
    }
    login->stage = "sshd's greeting and key exchange";
    prepare_crypto(login->access);
    do
        result = libssh2_session_handshake(connection->session, connection->socket);
    while (connection_again(connection, result));
    if (result == 0)
        return 0;
    const char *banner = libssh2_session_banner_get(connection->session);

    if (banner && starts_with(banner, "SSH-"))
        return unable(connection, "agree on algorithms with the server", ending);
    advise_dropped(ending);
    return -1;
}

static int check_host_key(const struct ssh_access *access, struct connection *connection,
                          struct ending *ending)
{
    const struct known_key *entry;
    struct bytes blob;

    blob.start = libssh2_session_hostkey(connection->session, &blob.size, NULL);
    switch (blob.start ? known_keys_check(&access->known, blob, &entry) : KEY_UNKNOWN) {
    case KEY_MATCHES:
        return 0;
    case KEY_CHANGED:
        advise_changed_key(access->known_name, entry->path, entry->line, ending);
        break;
    case KEY_REVOKED:
        advise_revoked_key(ending);
        break;
    case KEY_UNKNOWN:
        ending_set(ending, OUTCOME_UNABLE, "its host key is not in known_hosts");
    }
    return -1;
}

static char *agent_key_text(const struct libssh2_agent_publickey *key)
{
    return public_key_text((struct bytes){(const char *)key->blob, key->blob_len});
}

/* Returns NULL unless there is an agent that lists its keys. */
static LIBSSH2_AGENT *open_agent(struct login *login, struct connection *connection)
{
    const char *path = login->access->agent;

    if (path == NULL)
        return NULL;
    LIBSSH2_AGENT *agent = must_have(libssh2_agent_init(connection->session));

    login->stage = "your ssh agent";
    libssh2_agent_set_identity_path(agent, path);
    if (connection_await_agent(connection, path) && libssh2_agent_connect(agent) == 0 &&
        libssh2_agent_list_identities(agent) == 0)
        return agent;
    libssh2_agent_free(agent);
    return NULL;
}

static int check_own_keys(const struct login *login, LIBSSH2_AGENT *agent, struct ending *ending)
{
    struct libssh2_agent_publickey *key = NULL;
    CLEANUP(strv_clear) struct strv keys = {0};

    while (agent && libssh2_agent_get_identity(agent, &key, key) == 0)
        strv_take(&keys, agent_key_text(key));
    const char *problem = access_check_keys(login->access, &keys, login->has_no_fallback);

    if (problem == NULL)
        return 0;
    ending->outcome = OUTCOME_UNABLE;
    return fail(&ending->why, "%s", problem);
}

/* Offers the agent's keys that the configuration names, or else those that it does not. */
static bool offer_agent_keys(const struct ssh_access *access, struct connection *connection,
                             LIBSSH2_AGENT *agent, bool configured, struct strv *offered)
{
    struct libssh2_agent_publickey *key = NULL;
    int result = -1;

    while (result && !connection->abandoned && libssh2_agent_get_identity(agent, &key, key) == 0) {
        CLEANUP_FREE char *text = agent_key_text(key);

        if (access_allows_key(access, text) && access_names_key(access, text) == configured) {
            strv_add(offered, text);
            do
                result = libssh2_agent_userauth(agent, access->user, key);
            while (connection_again(connection, result));
        }
    }
    return result == 0;
}

static bool use_agent(const struct ssh_access *access, struct connection *connection,
                      LIBSSH2_AGENT *agent, struct strv *offered)
{
    return offer_agent_keys(access, connection, agent, true, offered) ||
           (!access->identities_only &&
            offer_agent_keys(access, connection, agent, false, offered));
}

static int sign(LIBSSH2_SESSION *session, unsigned char **signature, size_t *size,
                const unsigned char *data, size_t data_size, void **signer)
{
    unsigned char bytes[MOST_SIGNATURE_BYTES];

    *size = signer_sign(*signer, (struct bytes){(const char *)data, data_size}, bytes);
    if (*size == 0)
        return -1;
    *signature = memcpy(connection_allocate(session, *size), bytes, *size);
    return 0;
}

static int offer_file(LIBSSH2_SESSION *session, const char *user, const struct identity *key)
{
    size_t size = 0;
    CLEANUP_FREE void *blob = base64_decode(strrchr(key->public_key, ' ') + 1, &size);

    return libssh2_userauth_publickey(session, user, blob, size, sign, &(void *){key->signer});
}

static bool use_files(const struct ssh_access *access, struct connection *connection,
                      const struct strv *offered)
{
    int result = -1;

    for (int i = 0; result && !connection->abandoned && i < access->identity_count; i++) {
        struct identity *key = access->identities[i];

        if (!key->signer || !access_allows_key(access, key->public_key) ||
            strv_has(offered, key->public_key))
            continue;
        do
            result = offer_file(connection->session, access->user, key);
        while (connection_again(connection, result));
    }
    return result == 0;
}

/* Keys go in ssh's order, since a server may tie a command or restrictions to each. */
static int authenticate(struct login *login, struct connection *connection, LIBSSH2_AGENT *agent,
                        struct ending *ending)
{
    const struct ssh_access *access = login->access;
    CLEANUP(strv_clear) struct strv offered = {0};

    login->stage = agent ? "the server or your ssh agent" : "the server to accept a key";
    bool accepted = (agent && use_agent(access, connection, agent, &offered)) ||
                    use_files(access, connection, &offered);

    if (accepted)
        return 0;
    ending->outcome = OUTCOME_UNABLE;
    return fail(&ending->why, "the server refused the keys that libssh2 can use");
}

static LIBSSH2_CHANNEL *start_command(struct login *login, struct connection *connection,
                                      struct ending *ending)
{
    LIBSSH2_CHANNEL *channel;
    int result;

    login->stage = "the login shell, whose start-up files may be slow or wait for input";
    do
        channel = libssh2_channel_open_session(connection->session);
    while (!channel &&
           connection_again(connection, libssh2_session_last_errno(connection->session)));
    if (channel == NULL) {
        unable(connection, "open a session", ending);
        return NULL;
    }
    do
        result = libssh2_channel_exec(channel, login->command);
    while (connection_again(connection, result));
    if (result == 0)
        return channel;
    unable(connection, "start a command", ending);
    ending->outcome = OUTCOME_FAILED; /* it may be running, so nobody else must start it */
    return NULL;
}

LIBSSH2_CHANNEL *log_in(struct login *login, struct connection *connection, struct ending *ending)
{
    LIBSSH2_AGENT *agent = open_agent(login, connection);
    bool is_in = check_own_keys(login, agent, ending) == 0 &&
                 choose_algorithms(login->access, connection, ending) == 0 &&
                 exchange_keys(login, connection, ending) == 0 &&
                 check_host_key(login->access, connection, ending) == 0 &&
                 authenticate(login, connection, agent, ending) == 0;

    if (agent)
        libssh2_agent_free(agent);
    return is_in ? start_command(login, connection, ending) : NULL;
}
