#include "keeper/files/update.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/files/relocation.h"
#include "keeper/files/rewrite.h"
#include "ship/archive/places.h"
#include "ship/archive/writer.h"
#include "ship/mirror/change.h"
#include "ship/mirror/sum.h"
#include "util/alloc.h"
#include "util/path.h"

static bool is_worth_keeping(const struct file_entry *entry)
{
    return (entry->type == TYPE_FILE || entry->type == TYPE_LINK) &&
           !strstr(entry->path, "__pycache__/");
}

static struct digest hash_of(struct copy *copy, const struct file_entry *entry)
{
    int fd = cursor_open_file(&copy->cursor, entry->path, O_RDONLY);
    struct digest hash = digest_of_file(fd, entry->size);

    if (fd >= 0)
        close(fd);
    return hash;
}

int update_take_stock(struct copy *copy, const struct kept_copy *kept, struct error *err)
{
    struct copy_scan scan = {.reads_content = kept->was_cut_short || copy->is_in_memory};
    int result = copy_scan(copy, &scan, err);

    for (int i = 0; result == 0 && i < scan.differences.count; i++) {
        struct file_entry *entry = &scan.differences.entries[i];
        bool is_unsent = kept->was_cut_short && is_worth_keeping(entry);

        if (is_unsent && entry->type == TYPE_FILE) /* it may have come home after all */
            entry->hash = hash_of(copy, entry);
        copy_record(copy, entry)->is_unsent = is_unsent;
    }
    manifest_clear(&scan.differences);
    return result;
}

bool update_is_needed(const struct copy *copy, const char *sum)
{
    for (int i = 0; i < copy->index.count; i++)
        if (copy->states[i].is_unsent)
            return true;
    return sum == NULL || strcmp(manifest_sum(&copy->index).text, sum) != 0;
}

static bool is_wanted_here(const struct copy_update *self, const struct file_entry *entry)
{
    for (int i = 0; self->roots && i < self->roots->count; i++)
        if (place_below(self->roots->items[i] + 1, entry->path))
            return true;
    return self->roots == NULL;
}

static bool holds_directory(struct copy *copy, const char *path)
{
    CLEANUP_FREE char *member = path_from(path, "x");

    return cursor_find(&copy->cursor, member) >= 0;
}

static bool is_spared(const struct copy_update *self, const struct file_entry *entry)
{
    const struct file_entry *known = manifest_find(&self->copy->index, entry->path);
    bool is_indexed = known && known->type != TYPE_NONE;

    if (self->spares_own && known &&
        (copy_state(self->copy, known)->is_own || (known->flags & FILE_IS_SHIPPED)))
        return true;
    if (is_indexed && self->only_adds)
        return true;
    if (is_indexed && known->stamp.inode == 0) /* it has yet to be taken from the tree */
        return false;
    if (!is_indexed && entry->type == TYPE_DIRECTORY && holds_directory(self->copy, entry->path))
        return false; /* it was made for a file in it */
    return !copy_is_as_indexed(self->copy, entry->path);
}

/* A directory that is not empty stays. */
static int remove_indexed(struct copy_update *self, const struct file_entry *indexed,
                          struct error *err)
{
    struct copy *copy = self->copy;
    bool is_directory = indexed->type == TYPE_DIRECTORY;
    int folder = cursor_find(&copy->cursor, indexed->path) < 0
                     ? -1
                     : cursor_make(&copy->cursor, indexed->path);

    if (copy_state(copy, indexed)->is_unsent) {
        if (kept_copy_rescue(self->kept, copy, indexed->path) < 0)
            return fail(err, "cannot save %s/%s: %m", copy->cursor.root, indexed->path);
    } else if (folder >= 0 &&
               unlinkat(folder, basename(indexed->path), is_directory ? AT_REMOVEDIR : 0) < 0 &&
               errno != ENOENT) {
        return is_directory
                   ? 0
                   : fail(err, "cannot remove %s/%s: %m", copy->cursor.root, indexed->path);
    }
    copy_record(copy, &(struct file_entry){TYPE_NONE, .path = indexed->path, .target = ""});
    return 0;
}

static int compare_deepest_first(const void *one, const void *other)
{
    return strcmp((*(struct file_entry *const *)other)->path,
                  (*(struct file_entry *const *)one)->path);
}

static int remove_unlisted(struct copy_update *self, struct error *err)
{
    struct copy *copy = self->copy;
    CLEANUP_FREE struct file_entry **unlisted = NULL;
    int count = 0, result = 0;

    for (int i = 0; i < copy->index.count; i++)
        if (copy->index.entries[i].type != TYPE_NONE && !copy->states[i].is_seen)
            *APPEND(unlisted, count) = &copy->index.entries[i];
    if (count)
        qsort(unlisted, (size_t)count, sizeof(struct file_entry *), compare_deepest_first);
    for (int i = 0; result == 0 && i < count; i++)
        if (!is_spared(self, unlisted[i]))
            result = remove_indexed(self, unlisted[i], err);
    cursor_leave(&copy->cursor);
    return result;
}

/* Marks the indexed paths that can stay until their new version has come. Returns how many entries
 * the list has, or -1. */
static int mark_listed(struct copy_update *self, struct bytes list)
{
    struct copy *copy = self->copy;
    struct file_entry entry;
    int count = 0;

    for (int i = 0; i < copy->index.count; i++)
        copy->states[i].is_seen = false;
    for (; entry_take(&list, &entry); count++) {
        const struct file_entry *indexed = copy_find(copy, entry.path);
        struct path_state *state = indexed ? copy_state(copy, indexed) : NULL;

        if (state == NULL || indexed->type != entry.type || !is_wanted_here(self, &entry))
            continue;
        bool is_replaced_whole = entry.type == TYPE_FILE && !state->is_unsent &&
                                 !((entry.flags | indexed->flags) & FILE_IS_SHIPPED);

        state->is_seen = is_replaced_whole || entry.type == TYPE_DIRECTORY ||
                         (entry.type == TYPE_FILE ? version_equals(indexed, &entry) &&
                                                        indexed->size == indexed->stamp.size
                                                  : entry_equals(indexed, &entry));
        state->is_seen = state->is_seen || entry_equals(indexed, &entry);
        state->is_unsent &= !state->is_seen;
    }
    return list.size ? -1 : count;
}

/* Returns 1 if the file must be sent, 0, or -1. */
static int take_entry(struct copy_update *self, struct writer *writer,
                      const struct file_entry *entry, struct error *err)
{
    struct copy *copy = self->copy;
    const struct file_entry *indexed = copy_find(copy, entry->path);

    if (!is_wanted_here(self, entry) || (indexed && entry_equals(indexed, entry)) ||
        (indexed && indexed->type != entry->type) || is_spared(self, entry))
        return 0;
    if (entry->type == TYPE_FILE && indexed && version_equals(indexed, entry)) {
        entry_set_metadata(entry, cursor_find(&copy->cursor, entry->path));
    } else if (entry->flags & FILE_IS_SHIPPED) {
        struct file_entry pending = *entry;

        pending.stamp = (struct file_stamp){0};
        copy_record(copy, &pending);
        return 0;
    } else if (entry->type == TYPE_FILE) {
        return 1;
    } else {
        int result = writer_begin(writer, entry, err);

        cursor_leave(&writer->cursor);
        if (result < 0) /* ranks may have put a file in its way */
            return self->spares_own ? 0 : -1;
    }
    copy_record_made(copy, entry);
    return 0;
}

/* Preloaded files do not have the head's paths, and have no earlier versions. */
static void want(struct copy_update *self, const struct file_entry *entry, int index, int count)
{
    CLEANUP_FREE char *earlier =
        copy_find(self->copy, entry->path) ? path_from(self->copy->cursor.root, entry->path) : NULL;

    request_add(self->request, entry, index, count);
    if (self->kept && entry->hash.text[0])
        request_add_base(self->request, entry, index, earlier);
}

int update_begin(struct copy_update *self, struct bytes list, struct error *err)
{
    int count = mark_listed(self, list), result = 0;
    struct file_entry entry;
    struct writer writer;

    if (count < 0)
        return fail(err, "the list of files is damaged");
    if (remove_unlisted(self, err) < 0)
        return -1;
    result = writer_open(&writer, self->copy->cursor.root, err);
    for (int i = 0; result >= 0 && entry_take(&list, &entry); i++)
        if ((result = take_entry(self, &writer, &entry, err)) > 0)
            want(self, &entry, i, count);
    writer_close(&writer);
    return result < 0 ? -1 : 0;
}

static bool leads_to(struct copy *copy, const char *path, const char *target)
{
    char text[PATH_MAX] = "";

    return readlinkat(cursor_find(&copy->cursor, path), basename(path), text, sizeof text - 1) >
               0 &&
           strcmp(text, target) == 0;
}

static int copy_from_tree(struct writer *writer, const struct file_entry *entry, const char *source,
                          struct error *err)
{
    int from = open(source, O_RDONLY | O_CLOEXEC);

    if (from < 0)
        return fail(err, "cannot read %s: %m", source);
    int result = writer_begin(writer, entry, err);

    if (result == 0 && entry_fill(entry, writer->fd, 0, from) < 0)
        result = fail(err, "cannot write %s/%s: %m", writer->cursor.root, entry->path);
    close(from);
    return result < 0 ? -1 : writer_end(writer, entry, err);
}

static int make_from_tree(struct copy *copy, struct writer *writer, const struct file_entry *entry,
                          const char *root, struct error *err)
{
    CLEANUP_FREE char *source = xasprintf("%s%s", root, entry->target),
                      *wrapped = rewrite_wrapped_path(source);
    bool is_link = entry->type == TYPE_LINK || access(wrapped, F_OK) == 0;
    bool is_pending = entry->stamp.inode == 0;
    struct file_entry link = {TYPE_LINK, .path = entry->path, .target = source};

    /* The entry may be one of an earlier job, whose files this tree lacks. */
    if (access(source, F_OK) < 0 || (!is_pending && !copy_is_as_indexed(copy, entry->path)) ||
        (!is_pending &&
         (is_link ? leads_to(copy, entry->path, source) : entry->stamp.size == entry->size)))
        return 0;
    if (!is_pending)
        unlinkat(cursor_make(&copy->cursor, entry->path), basename(entry->path), 0);
    if ((is_link ? writer_begin(writer, &link, err) : copy_from_tree(writer, entry, source, err)) <
        0)
        return -1;
    copy_record_made(copy, entry);
    return 0;
}

int update_from_tree(struct copy *copy, const char *root, struct error *err)
{
    struct writer writer;
    int result = writer_open(&writer, copy->cursor.root, err);

    for (int i = 0; result == 0 && i < copy->index.count; i++)
        if (copy->index.entries[i].flags & FILE_IS_SHIPPED)
            result = make_from_tree(copy, &writer, &copy->index.entries[i], root, err);
    writer_close(&writer);
    cursor_leave(&copy->cursor);
    return result;
}

int update_rescue_ignored(struct copy *copy, struct kept_copy *kept, struct error *err)
{
    struct copy_scan scan = {.skips_directory = !copy->has_ignored};
    int result = copy_scan(copy, &scan, err);

    for (int i = 0; result == 0 && i < scan.differences.count; i++) {
        const struct file_entry *entry = &scan.differences.entries[i];

        if (is_worth_keeping(entry) && kept_copy_rescue(kept, copy, entry->path) < 0)
            result = fail(err, "cannot save %s/%s: %m", copy->cursor.root, entry->path);
    }
    manifest_clear(&scan.differences);
    cursor_leave(&copy->cursor);
    return result;
}
