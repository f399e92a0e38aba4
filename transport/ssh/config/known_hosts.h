/* Checks host keys against OpenSSH's known_hosts files. libssh2's own reader accepts keys that ssh
 * refuses (revoked ones, negated names), so this one is used instead. No I/O. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_KNOWN_HOSTS_H
#define MUSTER_TRANSPORT_SSH_CONFIG_KNOWN_HOSTS_H

#include "transport/protocol/frame.h"
#include "util/strv.h"

struct known_key {
    char *type, *base64;
    char *path; /* where it is on file */
    int line;
    bool revoked;
};

/* What the files say about one host. A zeroed one says nothing. It owns its contents. */
struct known_keys {
    struct known_key *items;
    int count;
    const char *needs_openssh; /* why only ssh itself can judge this host, or NULL */
};

enum key_status {
    KEY_UNKNOWN,
    KEY_MATCHES,
    KEY_CHANGED, /* the files have only other keys of the same type */
    KEY_REVOKED,
};

struct known_hosts *known_hosts_parse(const char *text, const char *path);
void known_hosts_free(void *known_hosts); /* fits table_clear() */

/* Adds what `file` says about `name`: "host", or "[host]:port", in lower case. */
void known_hosts_find(const struct known_hosts *file, const char *name, struct known_keys *keys);

bool known_keys_have_type(const struct known_keys *keys, const char *type);

/* `blob` is the server's key. `entry` gets the line that decided, unless the key is unknown. */
enum key_status known_keys_check(const struct known_keys *keys, struct bytes blob,
                                 const struct known_key **entry);
void known_keys_clear(struct known_keys *keys);

#endif
