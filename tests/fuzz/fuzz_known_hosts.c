#include <stdint.h>
#include <stdlib.h>

#include "transport/ssh/config/files.h"
#include "transport/ssh/config/known_hosts.h"
#include "util/alloc.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A key that is on file is never unknown or changed, and a revoked one never matches. */
static void check_own_key(const struct known_keys *keys, const struct known_key *key)
{
    const struct known_key *entry;
    size_t size;
    char *blob = must_have(base64_decode(key->base64, &size));
    enum key_status key_status = known_keys_check(keys, (struct bytes){blob, size}, &entry);

    if (key_status != KEY_REVOKED && (key->revoked || key_status != KEY_MATCHES))
        abort();
    free(blob);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = xstrndup((const char *)data, size);
    struct known_hosts *file = known_hosts_parse(text, "file");
    struct known_keys keys = {0};
    const struct known_key *entry;

    known_hosts_find(file, "n1", &keys);
    known_hosts_find(file, "[n1]:22", &keys);
    known_keys_check(&keys, (struct bytes){(const char *)data, size}, &entry);
    for (int i = 0; i < keys.count; i++)
        check_own_key(&keys, &keys.items[i]);
    known_keys_clear(&keys);
    known_hosts_free(file);
    free(text);
    return 0;
}
