#include "ship/mirror/sum.h"

#include <string.h>

#include "ship/archive/writer.h"

static struct digest entry_digest(const struct file_entry *entry)
{
    struct digester *digester = digester_begin();
    bool is_file = entry->type == TYPE_FILE;
    char facts[160];
    int size = snprintf(facts, sizeof facts, "%c %o %u %lld %lld %d %s", entry->type,
                        entry->type == TYPE_LINK ? 0 : entry_disk_mode(entry),
                        entry->flags & FILE_IS_SHIPPED, entry->size, is_file ? entry->mtime : 0,
                        is_file ? entry->mtime_nsec : 0, entry->hash.text);

    digester_add(digester, facts, (size_t)size + 1);
    digester_add(digester, entry->path, strlen(entry->path) + 1);
    digester_add(digester, entry->target, strlen(entry->target));
    return digester_end(digester);
}

struct digest manifest_sum(const struct manifest *manifest)
{
    unsigned sum[sizeof(struct digest)] = {0};

    for (int i = 0; i < manifest->count; i++) {
        if (manifest->entries[i].type == TYPE_NONE)
            continue;
        struct digest one = entry_digest(&manifest->entries[i]);

        for (size_t at = 0; at < sizeof one.text; at++)
            sum[at] += (unsigned char)one.text[at];
    }
    return digest_of(sum, sizeof sum);
}

bool entry_equals(const struct file_entry *one, const struct file_entry *other)
{
    return strcmp(entry_digest(one).text, entry_digest(other).text) == 0;
}
