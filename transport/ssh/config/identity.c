#include "transport/ssh/config/identity.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/ssh/config/files.h"
#include "util/alloc.h"
#include "util/strv.h"

#define ARMOUR "-----BEGIN OPENSSH PRIVATE KEY-----"
#define MAGIC "openssh-key-v1"

char *public_key_text(struct bytes blob)
{
    CLEANUP_FREE char *base64 = base64_encode(blob);
    struct bytes type = ssh_take_string(&blob);

    return xasprintf("%.*s %s", (int)type.size, type.start ? type.start : "", base64);
}

static char *remove_armour(const char *text, size_t *size)
{
    char *base64 = xcalloc(strlen(text) + 1, 1), *end = base64;

    for (text += strlen(ARMOUR); *text && *text != '-'; text++)
        if (*text != '\n')
            *end++ = *text;
    char *bytes = base64_decode(base64, size);

    free_secret(base64);
    return bytes;
}

static void skip_number(struct bytes *rest)
{
    size_t size = rest->size < sizeof(uint32_t) ? rest->size : sizeof(uint32_t);

    *rest = (struct bytes){rest->start + size, rest->size - size};
}

/* The private part begins with two check numbers. */
static struct signer *read_private_part(struct bytes rest)
{
    if (rest.start == NULL)
        return NULL;
    skip_number(&rest);
    skip_number(&rest);
    return signer_read(rest);
}

/* In OpenSSH's own format, the cipher and the public key come first, in the clear. */
static void read_openssh_key(struct identity *identity, const char *text)
{
    size_t size = 0;
    CLEANUP_FREE char *bytes = starts_with(text, ARMOUR) ? remove_armour(text, &size) : NULL;

    if (bytes && size > sizeof MAGIC && memcmp(bytes, MAGIC, sizeof MAGIC) == 0) {
        struct bytes rest = {bytes + sizeof MAGIC, size - sizeof MAGIC};

        identity->has_passphrase = !ssh_string_is(ssh_take_string(&rest), "none");
        ssh_take_string(&rest); /* the key derivation */
        ssh_take_string(&rest); /* its options */
        skip_number(&rest);     /* of keys, which is one */
        identity->public_key = public_key_text(ssh_take_string(&rest));
        if (!identity->has_passphrase && !identity->is_exposed)
            identity->signer = read_private_part(ssh_take_string(&rest));
    }
    if (bytes)
        explicit_bzero(bytes, size);
}

/* A public key alone names one that the agent holds. */
static char *read_public_file(const char *path)
{
    struct stat status;
    CLEANUP(strv_clear) struct strv words = {0};
    char *text = ssh_file_read(path, &status), *key = NULL;

    strv_split(&words, text && text[0] != '-' ? text : "", " \t\r\n");
    if (words.count >= 2)
        key = xasprintf("%s %s", words.items[0], words.items[1]);
    free_secret(text);
    return key;
}

struct identity *identity_load(const char *name, const char *path)
{
    struct stat status;
    char *text = ssh_file_read(path, &status);
    CLEANUP_FREE char *public_path = xasprintf("%s.pub", path),
                      *certificate = xasprintf("%s-cert.pub", path);
    struct identity identity = {
        .holders = 1,
        .name = xstrdup(name),
        .exists = text != NULL,
        .has_certificate = access(certificate, F_OK) == 0,
    };

    if (text) {
        identity.is_exposed = text[0] == '-' && status.st_uid == getuid() && status.st_mode & 077;
        read_openssh_key(&identity, text);
        identity.has_passphrase |= strstr(text, "ENCRYPTED") != NULL;
    }
    if (identity.public_key == NULL)
        identity.public_key = read_public_file(public_path);
    if (identity.public_key == NULL && text)
        identity.public_key = read_public_file(path);
    free_secret(text);
    return xmemdup(&identity, sizeof identity);
}

void identity_release(void *argument)
{
    struct identity *identity = argument;

    if (atomic_fetch_sub(&identity->holders, 1) > 1)
        return;
    free(identity->name);
    free(identity->public_key);
    signer_free(identity->signer);
    free(identity);
}
