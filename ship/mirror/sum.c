#include "ship/mirror/sum.h"

#include <string.h>

#include "ship/archive/writer.h"
#include "util/alloc.h"

/* What must be equal besides the content. */
struct entry_facts {
    long long type, mode, is_shipped, size, mtime, mtime_nsec;
};

static struct entry_facts facts_of(const struct file_entry *entry)
{
    bool is_file = entry->type == TYPE_FILE;

    return (struct entry_facts){entry->type,
                                entry->type == TYPE_LINK ? 0 : entry_disk_mode(entry),
                                entry->flags & FILE_IS_SHIPPED,
                                entry->size,
                                is_file ? entry->mtime : 0,
                                is_file ? entry->mtime_nsec : 0};
}

static struct digest entry_digest(const struct file_entry *entry)
{
    struct digester *digester = digester_begin();
    struct entry_facts facts = facts_of(entry);
    const char *texts[] = {entry->hash.text, entry->path, entry->target};

    digester_add(digester, &facts, sizeof facts);
    for (int i = 0; i < COUNT_OF(texts); i++)
        digester_add(digester, texts[i], strlen(texts[i]) + 1);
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
    struct entry_facts a = facts_of(one), b = facts_of(other);

    return memcmp(&a, &b, sizeof a) == 0 && strcmp(one->hash.text, other->hash.text) == 0 &&
           strcmp(one->target, other->target) == 0;
}
