/* libssh2 calls EVP_Cipher() for every 16 bytes, which makes AES ten times slower than it is for a
 * whole packet. In counter mode a cipher only XORs its input with a keystream that does not depend
 * on that input, so this asks OpenSSL for the keystream in larger pieces. The Makefile has the
 * linker send a static libssh2's calls here; a shared one is not affected. */
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdbool.h>
#include <string.h>

#include "util/alloc.h"

enum {
    BLOCK_BYTES = 16,
    KEYSTREAM_BYTES = 256 * BLOCK_BYTES
};

/* Hangs on a context as its application data. libssh2 makes a new context for each key. */
struct keystream {
    unsigned char bytes[KEYSTREAM_BYTES];
    unsigned used;
};

typedef int cipher_function(EVP_CIPHER_CTX *context, unsigned char *out, const unsigned char *in,
                            unsigned size);

cipher_function openssl_cipher __asm__("__real_EVP_Cipher");
cipher_function keystream_cipher __asm__("__wrap_EVP_Cipher");
void openssl_free(EVP_CIPHER_CTX *context) __asm__("__real_EVP_CIPHER_CTX_free");
void keystream_free(EVP_CIPHER_CTX *context) __asm__("__wrap_EVP_CIPHER_CTX_free");

/* The keystream is what zeros are encrypted to. */
static bool refill(struct keystream *stream, EVP_CIPHER_CTX *context)
{
    int size = 0;

    memset(stream->bytes, 0, KEYSTREAM_BYTES);
    if (!EVP_CipherUpdate(context, stream->bytes, &size, stream->bytes, KEYSTREAM_BYTES) ||
        size != KEYSTREAM_BYTES)
        return false;
    stream->used = 0;
    return true;
}

/* Through a copy, so that the compiler can take all 16 bytes at once. */
static void xor_block(unsigned char *out, const unsigned char *in, const unsigned char *key)
{
    unsigned char block[BLOCK_BYTES];

    for (int i = 0; i < BLOCK_BYTES; i++)
        block[i] = in[i] ^ key[i];
    memcpy(out, block, BLOCK_BYTES);
}

/* Apart, so that the usual call need not save the registers that this one uses. */
static __attribute__((noinline)) int cipher_any(EVP_CIPHER_CTX *context, unsigned char *out,
                                                const unsigned char *in, unsigned size)
{
    struct keystream *stream = EVP_CIPHER_CTX_get_app_data(context);

    if (stream == NULL && EVP_CIPHER_CTX_mode(context) != EVP_CIPH_CTR_MODE)
        return openssl_cipher(context, out, in, size);
    if (stream == NULL) {
        stream = xmalloc(sizeof *stream);
        stream->used = KEYSTREAM_BYTES;
        EVP_CIPHER_CTX_set_app_data(context, stream);
    }
    for (unsigned done = 0, step; done < size; done += step, stream->used += step) {
        if (stream->used == KEYSTREAM_BYTES && !refill(stream, context))
            return -1;
        step = size - done >= BLOCK_BYTES && stream->used + BLOCK_BYTES <= KEYSTREAM_BYTES
                   ? BLOCK_BYTES
                   : 1;
        if (step == BLOCK_BYTES)
            xor_block(out + done, in + done, stream->bytes + stream->used);
        else
            out[done] = in[done] ^ stream->bytes[stream->used];
    }
    return 1;
}

/* Every libssh2 takes 1 for success and -1 for failure. */
int keystream_cipher(EVP_CIPHER_CTX *context, unsigned char *out, const unsigned char *in,
                     unsigned size)
{
    struct keystream *stream = EVP_CIPHER_CTX_get_app_data(context);

    if (stream == NULL || size != BLOCK_BYTES || stream->used > KEYSTREAM_BYTES - BLOCK_BYTES)
        return cipher_any(context, out, in, size);
    stream->used += BLOCK_BYTES;
    xor_block(out, in, stream->bytes + stream->used - BLOCK_BYTES);
    return 1;
}

void keystream_free(EVP_CIPHER_CTX *context)
{
    struct keystream *stream = context ? EVP_CIPHER_CTX_get_app_data(context) : NULL;

    if (stream)
        OPENSSL_cleanse(stream, sizeof *stream);
    free(stream);
    openssl_free(context);
}
