/* A user's key file, read once for all hosts. An identity is reference-counted. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_IDENTITY_H
#define MUSTER_TRANSPORT_SSH_CONFIG_IDENTITY_H

#include <stdatomic.h>

#include "transport/ssh/config/signer.h"

struct identity {
    atomic_int holders;
    char *name;            /* the path as the configuration gives it */
    char *public_key;      /* "TYPE BASE64"; NULL if not known */
    struct signer *signer; /* NULL unless muster can sign with it as it is */
    bool exists, has_passphrase, has_certificate;
    bool is_exposed; /* others can read it, so ssh ignores it */
};

struct identity *identity_load(const char *name, const char *path);
void identity_release(void *argument); /* fits table_clear() */

/* "TYPE BASE64" for a key in the wire format. The caller frees it. */
char *public_key_text(struct bytes blob);

#endif
