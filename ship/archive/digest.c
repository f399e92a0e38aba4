/* The EVP calls would first load OpenSSL's providers, which costs a keeper milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "ship/archive/digest.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/hex.h"

enum {
    READ_BYTES = 256 << 10
};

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

    memcpy(digest.text, hex, sizeof digest.text);
    free(self);
    return digest;
}

struct digest digester_peek(const struct digester *self)
{
    return digester_end(xmemdup(self, sizeof *self));
}

bool digester_add_file(struct digester *self, int fd, long long size)
{
    CLEANUP_FREE char *bytes = xmalloc((size_t)MIN(size, READ_BYTES) + 1);

    for (long long at = 0, got; at < size; at += got) {
        if ((got = pread(fd, bytes, (size_t)MIN(size - at, READ_BYTES), at)) <= 0)
            return false;
        digester_add(self, bytes, (size_t)got);
    }
    return fd >= 0;
}

struct digest digest_of_file(int fd, long long size)
{
    struct digester *digester = digester_begin();
    bool is_read = digester_add_file(digester, fd, size);
    struct digest digest = digester_end(digester);

    return is_read ? digest : (struct digest){""};
}

struct digest digest_of(const void *bytes, size_t size)
{
    struct digester *digester = digester_begin();

    digester_add(digester, bytes, size);
    return digester_end(digester);
}

struct short_digest short_digest_of(const void *bytes, size_t size)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    struct short_digest start;
    SHA256_CTX state;

    SHA256_Init(&state);
    SHA256_Update(&state, bytes, size);
    SHA256_Final(sum, &state);
    memcpy(start.bytes, sum, sizeof start.bytes);
    return start;
}
