#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>

#include <cmocka.h>
#include <openssl/evp.h>

enum {
    TEXT_BYTES = 5120
};

static EVP_CIPHER_CTX *begin(const EVP_CIPHER *cipher, int is_encrypting)
{
    static const unsigned char key[32] = "a key", counter[16] = {[14] = 0xff, 0xf0};
    EVP_CIPHER_CTX *context = EVP_CIPHER_CTX_new();

    assert_true(EVP_CipherInit(context, cipher, key, counter, is_encrypting));
    EVP_CIPHER_CTX_set_padding(context, 0);
    return context;
}

/* Calls EVP_Cipher() as libssh2 does, and compares with one call that no wrapper sees. */
static void compare(const EVP_CIPHER *cipher, int is_encrypting, unsigned step)
{
    EVP_CIPHER_CTX *whole = begin(cipher, is_encrypting), *pieces = begin(cipher, is_encrypting);
    unsigned char text[TEXT_BYTES], wanted[TEXT_BYTES];
    int size;

    for (unsigned i = 0; i < TEXT_BYTES; i++)
        text[i] = (unsigned char)(i * i >> 3);
    assert_true(EVP_CipherUpdate(whole, wanted, &size, text, TEXT_BYTES));
    for (unsigned i = 0; i < TEXT_BYTES; i += step)
        assert_true(EVP_Cipher(pieces, text + i, text + i, MIN(step, TEXT_BYTES - i)) > 0);
    assert_memory_equal(text, wanted, TEXT_BYTES);
    EVP_CIPHER_CTX_free(whole);
    EVP_CIPHER_CTX_free(pieces);
}

static void counter_mode_gives_openssls_bytes_in_pieces_of_any_size(void **state)
{
    (void)state;
    for (unsigned step = 1; step <= TEXT_BYTES; step += step < 40 ? 1 : 997) {
        compare(EVP_aes_128_ctr(), 1, step);
        compare(EVP_aes_192_ctr(), 0, step);
        compare(EVP_aes_256_ctr(), 1, step);
    }
}

static void other_modes_are_left_alone(void **state)
{
    (void)state;
    compare(EVP_aes_128_cbc(), 1, 16);
    compare(EVP_aes_128_gcm(), 1, 16);
    EVP_CIPHER_CTX_free(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counter_mode_gives_openssls_bytes_in_pieces_of_any_size),
        cmocka_unit_test(other_modes_are_left_alone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
