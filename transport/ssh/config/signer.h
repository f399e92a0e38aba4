/* Signs with an Ed25519 or ECDSA private key. libssh2 could, but it would parse the key at each
 * login, and its version 1.11.1 frees an ECDSA signature with the wrong allocator. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_SIGNER_H
#define MUSTER_TRANSPORT_SSH_CONFIG_SIGNER_H

#include "transport/protocol/frame.h"

enum {
    MOST_SIGNATURE_BYTES = 160
};

/* Copies the key from a key file's private part, which begins with its type. Returns NULL for
 * another type, or a damaged key. */
struct signer *signer_read(struct bytes key);
void signer_free(struct signer *signer); /* accepts NULL */

/* Starts up OpenSSL and hands it the key, which signer_sign() would do otherwise. Both may be
 * called from any thread. */
void signer_prepare(struct signer *signer);

/* Writes the signature in ssh's encoding, without its type. Returns its size, or 0 on failure. */
size_t signer_sign(struct signer *signer, struct bytes data,
                   unsigned char signature[MOST_SIGNATURE_BYTES]);

#endif
