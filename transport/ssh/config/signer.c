#include "transport/ssh/config/signer.h"

#include <openssl/ecdsa.h>
#include <openssl/evp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ssh/config/files.h"
#include "util/alloc.h"

enum {
    SEED_BYTES = 32,
    MOST_SECRET_BYTES = 66
};

static const struct curve {
    const char *key_type;
    const EVP_MD *(*digest)(void);
    unsigned char secret_size;
    unsigned char oid[10]; /* in DER, so its second byte is the size of the rest */
} curves[] = {
    {"ecdsa-sha2-nistp256", EVP_sha256, 32, {6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 3, 1, 7}},
    {"ecdsa-sha2-nistp384", EVP_sha384, 48, {6, 5, 0x2b, 0x81, 4, 0, 0x22}},
    {"ecdsa-sha2-nistp521", EVP_sha512, 66, {6, 5, 0x2b, 0x81, 4, 0, 0x23}},
};

struct signer {
    const struct curve *curve; /* NULL for Ed25519 */
    unsigned char secret[MOST_SECRET_BYTES];
    pthread_mutex_t lock;
    EVP_PKEY *key; /* NULL until it is prepared */
};

static struct signer *signer_new(const struct curve *curve)
{
    return xmemdup(&(struct signer){curve, .lock = PTHREAD_MUTEX_INITIALIZER},
                   sizeof(struct signer));
}

/* The public key, and then the seed followed by that again. */
static struct signer *read_ed25519(struct bytes key)
{
    ssh_take_string(&key);
    struct bytes secret = ssh_take_string(&key);

    if (secret.size != 2 * (size_t)SEED_BYTES)
        return NULL;
    struct signer *signer = signer_new(NULL);

    memcpy(signer->secret, secret.start, SEED_BYTES);
    return signer;
}

/* The curve's name, the public point, and the secret as a signed number of any length. */
static struct signer *read_ecdsa(struct bytes key, const struct curve *curve)
{
    ssh_take_string(&key);
    ssh_take_string(&key);
    struct bytes secret = ssh_take_string(&key);

    if (secret.size && secret.start[0] == 0)
        secret = (struct bytes){secret.start + 1, secret.size - 1};
    if (secret.size == 0 || secret.size > curve->secret_size)
        return NULL;
    struct signer *signer = signer_new(curve);

    memcpy(signer->secret + curve->secret_size - secret.size, secret.start, secret.size);
    return signer;
}

struct signer *signer_read(struct bytes key)
{
    struct bytes type = ssh_take_string(&key);

    for (int i = 0; i < COUNT_OF(curves); i++)
        if (ssh_string_is(type, curves[i].key_type))
            return read_ecdsa(key, &curves[i]);
    return ssh_string_is(type, "ssh-ed25519") ? read_ed25519(key) : NULL;
}

void signer_free(struct signer *signer)
{
    if (signer == NULL)
        return;
    EVP_PKEY_free(signer->key);
    explicit_bzero(signer->secret, sizeof signer->secret);
    free(signer);
}

/* OpenSSL 1.1 and 3 share no way to build such a key but from DER, as in RFC 5915: a sequence of
 * the version, the secret and the curve. */
static EVP_PKEY *make_ecdsa_key(const struct signer *signer)
{
    const struct curve *curve = signer->curve;
    unsigned char oid_size = curve->oid[1] + 2, size = 7 + curve->secret_size + 2 + oid_size;
    unsigned char der[128] = {0x30, size - 2, 2, 1, 1, 4, curve->secret_size};
    unsigned char *end = mempcpy(der + 7, signer->secret, curve->secret_size);

    *end++ = 0xa0;
    *end++ = oid_size;
    memcpy(end, curve->oid, oid_size);
    EVP_PKEY *key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &(const unsigned char *){der}, size);

    explicit_bzero(der, sizeof der);
    return key;
}

void signer_prepare(struct signer *signer)
{
    pthread_mutex_lock(&signer->lock);
    if (signer->key == NULL)
        signer->key = signer->curve ? make_ecdsa_key(signer)
                                    : EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL,
                                                                   signer->secret, SEED_BYTES);
    pthread_mutex_unlock(&signer->lock);
}

/* From DER to two numbers in a row, in place. OpenSSL's "mpi" form of a number is ssh's. */
static size_t encode_ecdsa(unsigned char *signature, size_t size)
{
    ECDSA_SIG *pair = d2i_ECDSA_SIG(NULL, &(const unsigned char *){signature}, (long)size);

    if (pair == NULL)
        return 0;
    int first = BN_bn2mpi(ECDSA_SIG_get0_r(pair), signature);
    int second = BN_bn2mpi(ECDSA_SIG_get0_s(pair), signature + first);

    ECDSA_SIG_free(pair);
    return (size_t)first + (size_t)second;
}

size_t signer_sign(struct signer *signer, struct bytes data,
                   unsigned char signature[MOST_SIGNATURE_BYTES])
{
    const EVP_MD *digest = signer->curve ? signer->curve->digest() : NULL;
    EVP_MD_CTX *context = must_have(EVP_MD_CTX_new());
    size_t size = MOST_SIGNATURE_BYTES;

    signer_prepare(signer);
    bool is_signed =
        signer->key && EVP_DigestSignInit(context, NULL, digest, NULL, signer->key) == 1 &&
        EVP_DigestSign(context, signature, &size, (const void *)data.start, data.size) == 1;

    EVP_MD_CTX_free(context);
    if (!is_signed)
        return 0;
    return signer->curve ? encode_ecdsa(signature, size) : size;
}
