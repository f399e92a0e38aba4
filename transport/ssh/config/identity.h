/* A user's key file, read once for all hosts. An identity is reference-counted. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_IDENTITY_H
#define MUSTER_TRANSPORT_SSH_CONFIG_IDENTITY_H

#include <openssl/evp.h>
#include <pthread.h>
#include <stdatomic.h>

#include "transport/protocol/frame.h"

struct identity {
    atomic_int holders;
    char *name;        /* the path as the configuration gives it */
    char *public_key;  /* "TYPE BASE64"; NULL if not known */
    char *private_key; /* the file's text; NULL unless libssh2 can sign with it as it is */
    char *seed;        /* of a private key that is Ed25519; else NULL */
    EVP_PKEY *signer;  /* see identity_signer() */
    pthread_mutex_t signer_lock;
    bool exists, has_passphrase, has_certificate;
    bool is_exposed; /* others can read it, so ssh ignores it */
};

struct identity *identity_load(const char *name, const char *path);
void identity_release(void *argument); /* fits table_clear() */

/* The parsed key if it is Ed25519, which libssh2 would parse at each login; else NULL. It is made
 * at the first call, from any thread, as that starts up OpenSSL. */
EVP_PKEY *identity_signer(struct identity *identity);

/* "TYPE BASE64" for a key in the wire format. The caller frees it. */
char *public_key_text(struct bytes blob);

#endif
