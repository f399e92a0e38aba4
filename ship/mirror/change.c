#include "ship/mirror/change.h"

#include <string.h>

void change_encode(FILE *out, const struct change *change)
{
    struct file_entry base = change->base;

    base.path = "";
    entry_encode(out, &change->next);
    entry_encode(out, &base);
    if (change->next.flags & FILE_HAS_SOURCE)
        entry_encode(out, &change->source);
}

bool change_decode(struct bytes *bytes, struct change *change)
{
    const struct file_entry *next = &change->next;

    if (!entry_take(bytes, &change->next) || !entry_take(bytes, &change->base))
        return false;
    change->base.path = next->path;
    if (!(next->flags & FILE_HAS_SOURCE))
        return true;
    return entry_take(bytes, &change->source) && next->type == TYPE_FILE &&
           change->source.type == TYPE_FILE && change->source.size <= next->size;
}

struct digest change_content_name(const char *path)
{
    return digest_of(path, strlen(path));
}

long long change_offset(const struct change *change)
{
    return change->next.flags & FILE_HAS_SOURCE ? change->source.size : 0;
}

bool change_is_rename(const struct change *change)
{
    return (change->next.flags & FILE_HAS_SOURCE) &&
           strcmp(change->source.path, change->next.path) != 0;
}

bool version_equals(const struct file_entry *one, const struct file_entry *other)
{
    if (one->type != other->type)
        return false;
    if (one->type == TYPE_FILE) /* a file without a hash has unknown content */
        return one->size == other->size && one->hash.text[0] &&
               strcmp(one->hash.text, other->hash.text) == 0;
    return one->type != TYPE_LINK || strcmp(one->target, other->target) == 0;
}

/* A write wins over a deletion, whichever comes first, since that loses nothing. */
enum verdict change_judge(const struct change *change, const struct file_entry *now)
{
    const struct file_entry *next = &change->next;
    bool keeps_content = (next->type != TYPE_FILE || (next->flags & FILE_HAS_SOURCE)) &&
                         version_equals(next, &change->base);
    bool is_base = version_equals(now, &change->base);

    /* A file that replaces its like still brings its own mode and time. */
    if (version_equals(now, next) && !(is_base && next->type == TYPE_FILE))
        return VERDICT_IS_THERE;
    if (is_base)
        return VERDICT_APPLY;
    if (next->type == TYPE_NONE || keeps_content)
        return VERDICT_DROP;
    return now->type == TYPE_NONE ? VERDICT_APPLY : VERDICT_SET_ASIDE;
}
