/* A list of files from an offer or a cache: if it decodes, it is sound and encodes to its like. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "ship/archive/list_patch.h"
#include "ship/archive/packer.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool is_same(const struct file_entry *one, const struct file_entry *other)
{
    return one->type == other->type && one->mode == other->mode && one->flags == other->flags &&
           one->size == other->size && one->mtime == other->mtime &&
           strcmp(one->hash.text, other->hash.text) == 0 && strcmp(one->path, other->path) == 0 &&
           strcmp(one->target, other->target) == 0;
}

/* A hash becomes part of a path in the cache. */
static void check_entries(const struct manifest *manifest)
{
    long long bytes = 0;

    for (int i = 0; i < manifest->count; i++) {
        const struct file_entry *at = &manifest->entries[i];

        if (manifest_find(manifest, at->path) != at ||
            at->mode > (at->type == TYPE_DIRECTORY ? DIRECTORY_MODES : ACCESSPERMS) ||
            at->size < 0 ||
            (at->type != TYPE_FILE &&
             (at->size || (at->type != TYPE_DIRECTORY && at->type != TYPE_LINK))) ||
            at->hash.text[strspn(at->hash.text, "0123456789abcdef")])
            abort();
        bytes += at->size;
    }
    if (bytes != manifest->bytes)
        abort();
}

static void check_round_trip(const struct manifest *manifest)
{
    struct bytes encoded = manifest_encode(manifest), packed = pack_bytes(encoded),
                 unpacked = unpack_bytes(packed);
    struct manifest again = {0};
    struct error err;

    if (!unpacked.start || manifest_decode(&again, unpacked, &err) < 0 ||
        again.count != manifest->count)
        abort();
    for (int i = 0; i < again.count; i++)
        if (!is_same(&again.entries[i], &manifest->entries[i]))
            abort();
    manifest_clear(&again);
    free((char *)unpacked.start);
    free((char *)packed.start);
    free((char *)encoded.start);
}

/* An entry that is good must not be garbage while its last byte is on its way. */
static void check_first_entry(struct bytes bytes)
{
    struct file_entry entry;
    long size = entry_decode(bytes, &entry);

    if (size > (long)bytes.size ||
        (size > 0 && entry_decode((struct bytes){bytes.start, (size_t)size - 1}, &entry) != 0))
        abort();
}

static void check_list(struct bytes bytes)
{
    struct manifest manifest = {0};
    struct error err;

    check_first_entry(bytes);
    if (manifest_decode(&manifest, bytes, &err) == 0) {
        check_entries(&manifest);
        check_round_trip(&manifest);
    }
    manifest_clear(&manifest);
}

/* A host may have any bytes for its earlier list, and may be sent any for a patch. */
static void check_patch(struct bytes list, struct bytes earlier)
{
    struct bytes packed = pack_bytes(list), sums = list_sums(earlier),
                 patch = list_patch(packed, sums), result = list_unpack(patch, earlier);
    struct manifest manifest = {0};

    if (manifest_decode(&manifest, list, &(struct error){0}) == 0 &&
        (result.size != list.size ||
         (list.size && memcmp(result.start, list.start, list.size) != 0)))
        abort();
    wanted_is_valid(earlier, &manifest);
    manifest_clear(&manifest);
    free((char *)result.start);
    free((char *)patch.start);
    free((char *)sums.start);
    free((char *)packed.start);
}

/* The input is taken both as the list and as its packed form. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes given = {(const char *)data, size}, unpacked = unpack_bytes(given);

    check_list(given);
    check_patch(given, given);
    check_patch(given, (struct bytes){given.start, size / 2});
    if (unpacked.start)
        check_list(unpacked);
    free((char *)unpacked.start);
    return 0;
}
