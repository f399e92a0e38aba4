/* The EVP calls would first load OpenSSL's providers, which costs a keeper milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "ship/archive/digest.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>

#include "util/alloc.h"
#include "util/hex.h"

struct digester {
    SHA256_CTX state;
};

struct digester *digester_begin(void)
{
    struct digester *self = xmalloc(sizeof *self);

    SHA256_Init(&self->state);
    return self;
}

void digester_add(struct digester *self, const void *bytes, size_t size)
{
    SHA256_Update(&self->state, bytes, size);
}

struct digest digester_end(struct digester *self)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    struct digest digest;

    SHA256_Final(sum, &self->state);
    CLEANUP_FREE char *hex = hex_encode(sum, sizeof sum);

    snprintf(digest.text, sizeof digest.text, "%s", hex);
    free(self);
    return digest;
}

struct digest digest_of(const void *bytes, size_t size)
{
    struct digester *digester = digester_begin();

    digester_add(digester, bytes, size);
    return digester_end(digester);
}
