/* Every host is tried against every hashed line. Only the plain SHA1_* calls let a line's HMAC
 * be prepared once and finished with no allocation. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "transport/ssh/config/known_hosts.h"

#include <openssl/sha.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ssh/config/files.h"
#include "transport/ssh/config/pattern.h"
#include "util/alloc.h"

enum {
    LONGEST_PATTERN = 1022 /* ssh matches nothing on a line that has a longer one */
};

struct hashed_name {
    SHA_CTX inner, outer;
    unsigned char digest[SHA_DIGEST_LENGTH];
};

/* The strings point into the file's text. */
struct known_line {
    const char *marker, *type, *base64;
    struct strv patterns;
    struct hashed_name *hashed;
    int line;
};

struct known_hosts {
    char *path, *text;
    struct known_line *entries;
    int count;
};

static void start_keyed(SHA_CTX *context, const char *salt, unsigned char pad)
{
    unsigned char block[SHA_CBLOCK];

    for (int i = 0; i < SHA_CBLOCK; i++)
        block[i] = pad ^ (i < SHA_DIGEST_LENGTH ? (unsigned char)salt[i] : 0);
    SHA1_Init(context);
    SHA1_Update(context, block, sizeof block);
}

/* `field` is "SALT|DIGEST". */
static struct hashed_name *parse_hashed(char *field)
{
    size_t salt_size = 0, digest_size = 0;
    CLEANUP_FREE char *salt = base64_decode(strsep(&field, "|"), &salt_size);
    CLEANUP_FREE char *digest = field ? base64_decode(field, &digest_size) : NULL;
    struct hashed_name *hashed = NULL;

    if (salt && digest && salt_size == SHA_DIGEST_LENGTH && digest_size == SHA_DIGEST_LENGTH) {
        hashed = xmalloc(sizeof *hashed);
        start_keyed(&hashed->inner, salt, 0x36);
        start_keyed(&hashed->outer, salt, 0x5c);
        memcpy(hashed->digest, digest, SHA_DIGEST_LENGTH);
    }
    return hashed;
}

static bool hashed_matches(const struct hashed_name *hashed, const char *name)
{
    unsigned char digest[SHA_DIGEST_LENGTH];
    SHA_CTX inner = hashed->inner, outer = hashed->outer;

    SHA1_Update(&inner, name, strlen(name));
    SHA1_Final(digest, &inner);
    SHA1_Update(&outer, digest, sizeof digest);
    SHA1_Final(digest, &outer);
    return memcmp(digest, hashed->digest, sizeof digest) == 0;
}

static void parse_patterns(struct strv *patterns, char *field)
{
    strv_split(patterns, lower_case(field), ",");
    for (int i = 0; i < patterns->count; i++)
        if (strlen(patterns->items[i]) > LONGEST_PATTERN)
            strv_clear(patterns);
}

static void parse_line(struct known_hosts *file, char *text, int line)
{
    struct known_line entry = {.line = line};
    char *rest, *names = strtok_r(text, " \t", &rest);

    if (names && names[0] == '@') {
        entry.marker = names;
        names = strtok_r(NULL, " \t", &rest);
    }
    if (names == NULL || (names[0] == '#' && !entry.marker))
        return;
    entry.type = strtok_r(NULL, " \t", &rest);
    entry.base64 = strtok_r(NULL, " \t", &rest);
    if (entry.base64 == NULL)
        return;
    ((char *)entry.base64)[strcspn(entry.base64, "\r")] = '\0';
    if (starts_with(names, "|1|"))
        entry.hashed = parse_hashed(names + strlen("|1|"));
    else if (names[0] != '|')
        parse_patterns(&entry.patterns, names);
    *APPEND(file->entries, file->count) = entry;
}

struct known_hosts *known_hosts_parse(const char *text, const char *path)
{
    struct known_hosts *file = xcalloc(1, sizeof *file);
    char *rest = file->text = xstrdup(text);

    file->path = xstrdup(path);
    for (int line = 1; rest; line++)
        parse_line(file, strsep(&rest, "\n"), line);
    return file;
}

void known_hosts_free(void *known_hosts)
{
    CLEANUP_FREE struct known_hosts *file = known_hosts;

    for (int i = 0; i < file->count; i++) {
        strv_clear(&file->entries[i].patterns);
        free(file->entries[i].hashed);
    }
    free(file->entries);
    free(file->text);
    free(file->path);
}

/* Whether the key is made of whole strings, the first of which is the type that its line gives. */
static bool is_well_formed(const struct known_line *entry)
{
    struct bytes rest = {0};
    char *blob = base64_decode(entry->base64, &rest.size);

    if (blob == NULL)
        return false;
    rest.start = blob;
    bool good = ssh_string_is(ssh_take_string(&rest), entry->type) && rest.size > 0;

    while (good && rest.size > 0)
        good = ssh_take_string(&rest).start != NULL;
    free(blob);
    return good;
}

static void add_key(const struct known_hosts *file, const struct known_line *entry,
                    struct known_keys *keys)
{
    if (entry->marker && strcmp(entry->marker, "@revoked") != 0)
        keys->needs_openssh = "known_hosts has a certificate authority for it";
    else if (!is_well_formed(entry) || strstr(entry->type, "-cert-"))
        keys->needs_openssh = "known_hosts has an unusual line for it";
    else
        *APPEND(keys->items, keys->count) = (struct known_key){
            .type = xstrdup(entry->type),
            .base64 = xstrdup(entry->base64),
            .path = xstrdup(file->path),
            .line = entry->line,
            .revoked = entry->marker != NULL,
        };
}

void known_hosts_find(const struct known_hosts *file, const char *name, struct known_keys *keys)
{
    for (int i = 0; i < file->count; i++) {
        const struct known_line *entry = &file->entries[i];

        if (entry->hashed ? hashed_matches(entry->hashed, name)
                          : ssh_patterns_match(&entry->patterns, name))
            add_key(file, entry, keys);
    }
}

bool known_keys_have_type(const struct known_keys *keys, const char *type)
{
    for (int i = 0; i < keys->count; i++)
        if (!keys->items[i].revoked && strcmp(keys->items[i].type, type) == 0)
            return true;
    return false;
}

enum key_status known_keys_check(const struct known_keys *keys, struct bytes blob,
                                 const struct known_key **entry)
{
    enum key_status key_status = KEY_UNKNOWN;
    CLEANUP_FREE char *base64 = base64_encode(blob);
    struct bytes type = ssh_take_string(&blob);

    for (int i = 0; i < keys->count && key_status != KEY_REVOKED; i++) {
        const struct known_key *key = &keys->items[i];

        if (strcmp(key->base64, base64) == 0)
            key_status = key->revoked ? KEY_REVOKED : KEY_MATCHES;
        else if (key_status == KEY_UNKNOWN && !key->revoked && ssh_string_is(type, key->type))
            key_status = KEY_CHANGED;
        else
            continue;
        *entry = key;
    }
    return key_status;
}

void known_keys_clear(struct known_keys *keys)
{
    for (int i = 0; i < keys->count; i++) {
        free(keys->items[i].type);
        free(keys->items[i].base64);
        free(keys->items[i].path);
    }
    free(keys->items);
    *keys = (struct known_keys){0};
}
