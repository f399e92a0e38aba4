#include "keeper/files/tree_build.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/files/cache.h"
#include "keeper/files/rewrite.h"
#include "ship/archive/writer.h"
#include "util/alloc.h"
#include "util/path.h"

#define BASES_FOLDER "bases" /* beside the root, while the tree is being built */

static bool is_needed(const struct tree_plan *plan, const struct file_entry *entry)
{
    if (entry->flags & FILE_IS_CONVERTER)
        return plan->with_converters;
    return plan->offer->with_glibc || !(entry->flags & FILE_IS_GLIBC);
}

static bool is_wrapped(const struct tree_plan *plan, const struct file_entry *entry)
{
    return (entry->flags & FILE_HAS_OWN_LOADER) ||
           (plan->offer->with_glibc && (entry->flags & FILE_IS_PROGRAM));
}

/* Where the file's own bytes lie. The caller frees it. */
static char *content_path(const struct tree_plan *plan, const char *root,
                          const struct file_entry *entry)
{
    CLEANUP_FREE char *path = path_from(root, entry->path);

    return is_wrapped(plan, entry) ? rewrite_wrapped_path(path) : xstrdup(path);
}

/* A file that was rewritten has the time that was sent, but a size of its own. */
static bool is_intact(const char *path, const struct file_entry *entry)
{
    struct stat status;

    if (entry->flags & FILE_NAMES_PLACES)
        return lstat(path, &status) == 0 && status.st_mtime == entry->mtime;
    return cache_file_is_intact(path, entry);
}

bool tree_has_entry(const struct tree_plan *plan, const struct file_entry *entry)
{
    CLEANUP_FREE char *path = path_from(plan->root, entry->path),
                      *moved = is_wrapped(plan, entry) ? rewrite_wrapped_path(path) : NULL;

    if (entry->type != TYPE_FILE || moved)
        return lstat(path, &(struct stat){0}) == 0 && (moved == NULL || is_intact(moved, entry));
    return !is_needed(plan, entry) || is_intact(path, entry);
}

static bool is_same_entry(const struct file_entry *one, const struct file_entry *other)
{
    return one && one->type == other->type && one->mode == other->mode &&
           one->flags == other->flags && one->mtime == other->mtime &&
           strcmp(one->hash.text, other->hash.text) == 0 && strcmp(one->target, other->target) == 0;
}

static char *base_path(const struct tree_build *self, int index)
{
    return xasprintf("%s/" BASES_FOLDER "/%d", self->plan.path, index);
}

/* A link keeps the earlier version, whatever becomes of its tree. */
static void keep_base(const struct tree_build *self, const char *root, int index)
{
    const struct file_entry *entry = &self->plan.manifest->entries[index];
    CLEANUP_FREE char *object = cache_object_path(self->plan.cache, entry),
                      *earlier = content_path(&self->plan, root, entry),
                      *base = base_path(self, index);

    if (entry->type == TYPE_FILE && !cache_file_is_intact(object, entry))
        (void)!link(earlier, base);
}

static void find_changes(struct tree_build *self, const struct manifest *former, const char *bases)
{
    const struct manifest *manifest = self->plan.manifest;
    CLEANUP_FREE char *folder = path_from(self->plan.path, BASES_FOLDER);

    self->changed = xcalloc(bitmap_size(manifest->count), 1);
    if (bases)
        mkdir(folder, S_IRWXU);
    for (int i = 0; i < manifest->count; i++) {
        const struct file_entry *entry = &manifest->entries[i];

        if (is_same_entry(manifest_find(former, entry->path), entry) &&
            tree_has_entry(&self->plan, entry))
            continue;
        bitmap_add(self->changed, i);
        if (bases)
            keep_base(self, bases, i);
    }
}

static const struct file_entry *find_unchanged(const struct tree_build *self, const char *path)
{
    const struct file_entry *entry = manifest_find(self->plan.manifest, path);

    return entry && !bitmap_has(self->changed, (int)(entry - self->plan.manifest->entries)) ? entry
                                                                                            : NULL;
}

static bool stays(const struct tree_build *self, const char *path, bool is_directory)
{
    const struct file_entry *entry = find_unchanged(self, path);
    CLEANUP_FREE char *program = entry ? NULL : rewrite_unwrapped_path(path);

    if (entry)
        return (entry->type == TYPE_DIRECTORY) == is_directory;
    entry = program ? find_unchanged(self, program) : NULL;
    return entry && is_wrapped(&self->plan, entry);
}

/* This goes by the disk, since modes do not keep root's Python from writing in the tree. A folder
 * that is left empty goes too, as Python would take it for a package. */
static void remove_the_rest(const struct tree_build *self, struct cursor *cursor)
{
    FTS *walk = must_have(fts_open((char *[]){cursor->root, NULL},
                                   FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL));

    for (FTSENT *at; (at = fts_read(walk));) {
        if (at->fts_info == FTS_D || at->fts_level == FTS_ROOTLEVEL)
            continue;
        const char *path = at->fts_path + strlen(cursor->root) + 1;
        bool is_directory = at->fts_info == FTS_DP, has_members = at->fts_number;

        if (has_members || stays(self, path, is_directory))
            at->fts_parent->fts_number = true;
        else
            unlinkat(cursor_make(cursor, path), basename(path), is_directory ? AT_REMOVEDIR : 0);
    }
    fts_close(walk);
}

/* Another keeper may remove a file at any moment before it is linked; it is then wanted too. */
static bool link_from_cache(const struct tree_plan *plan, struct writer *writer,
                            const struct file_entry *entry)
{
    CLEANUP_FREE char *object = cache_object_path(plan->cache, entry);
    struct error ignored;
    bool is_cached = cache_file_is_intact(object, entry);

    if (!is_cached)
        unlink(object);
    return is_cached && writer_link(writer, entry, object, &ignored) == 0;
}

static struct rewriting rewriting_of(const struct tree_plan *plan)
{
    return (struct rewriting){plan->root, &plan->offer->relocation};
}

static int add_entry(struct tree_build *self, struct writer *writer, int index, struct error *err)
{
    const struct tree_plan *plan = &self->plan;
    struct file_entry entry = plan->manifest->entries[index];

    if (entry.type != TYPE_FILE) {
        CLEANUP_FREE char *target = entry.target = rewrite_target(rewriting_of(plan), &entry);

        return writer_begin(writer, &entry, err);
    }
    if (is_needed(plan, &entry) && !link_from_cache(plan, writer, &entry)) {
        CLEANUP_FREE char *base = base_path(self, index);

        request_add(&self->request, &entry, index, plan->manifest->count);
        request_add_base(&self->request, &entry, index, base);
    }
    return 0;
}

/* If another keeper was first, its object takes this file's place, so that the disk has only one.
 */
static void on_file_made(void *owner, const struct file_entry *entry)
{
    const struct tree_plan *plan = owner;
    CLEANUP_FREE char *path = path_from(plan->root, entry->path),
                      *object = cache_object_path(plan->cache, entry),
                      *spare = path_from(plan->path, "object");

    if (link(path, object) < 0 && cache_file_is_intact(object, entry) && link(object, spare) == 0 &&
        rename(spare, path) < 0)
        unlink(spare);
}

static void remove_bases(const struct tree_plan *plan)
{
    CLEANUP_FREE char *folder = path_from(plan->path, BASES_FOLDER);

    remove_tree(folder);
}

/* On a full disk the earlier versions must go, and the files then come whole. */
static int make_room(const struct tree_build *self, struct error *err)
{
    const struct tree_plan *plan = &self->plan;
    long long limit = (long long)plan->offer->limit_mib << 20;

    if (cache_make_room(plan->cache, limit, self->request.bytes, "--ship-cache", err) == 0)
        return 0;
    remove_bases(plan);
    return cache_make_room(plan->cache, limit, self->request.bytes, "--ship-cache", err);
}

static void drop_unpacker(struct tree_build *self)
{
    if (self->unpacker)
        cache_note_objects(self->plan.cache, unpacker_bytes(self->unpacker));
    unpacker_free(self->unpacker);
}

int tree_build_await_files(struct tree_build *self, struct error *err)
{
    struct unpacker_handler handler = {&self->plan, .made = on_file_made};

    drop_unpacker(self);
    if ((self->unpacker = unpacker_create(self->plan.root, handler, err)) == NULL)
        return -1;
    unpacker_set_bases(self->unpacker, &self->request.bases);
    return 0;
}

int tree_build_begin(struct tree_build *self, const struct manifest *former, const char *bases,
                     struct error *err)
{
    struct writer writer;

    if (mkdir(self->plan.root, S_IRWXU) < 0 && chmod(self->plan.root, S_IRWXU) < 0)
        return fail(err, "cannot write in %s: %m", self->plan.cache);
    int result = writer_open(&writer, self->plan.root, err);

    find_changes(self, former, bases);
    if (result == 0)
        remove_the_rest(self, &writer.cursor);
    for (int i = 0; result == 0 && i < self->plan.manifest->count; i++)
        if (bitmap_has(self->changed, i))
            result = add_entry(self, &writer, i, err);
    writer_close(&writer);
    if (result < 0 || self->request.answer == NULL)
        return result;
    return make_room(self, err) < 0 ? -1 : tree_build_await_files(self, err);
}

/* The cursor lends the entry's folder the permission to write. */
static int fit_entry(const struct tree_plan *plan, struct cursor *cursor,
                     const struct file_entry *entry, struct error *err)
{
    bool is_rewritten = entry->flags & FILE_NAMES_PLACES;

    if (is_rewritten || is_wrapped(plan, entry))
        cursor_make(cursor, entry->path);
    if ((is_rewritten && rewrite_places(rewriting_of(plan), entry, err) < 0) ||
        (is_wrapped(plan, entry) && rewrite_wrap(rewriting_of(plan), entry, err) < 0))
        return -1;
    return tree_has_entry(plan, entry)
               ? 0
               : fail(err, "not all files have arrived in %s; try again", plan->cache);
}

static int add_module(const struct tree_plan *plan, struct cursor *cursor, const char *site,
                      struct error *err)
{
    CLEANUP_FREE char *member = path_from(site, "x");

    if (cursor_find(cursor, member + 1) < 0)
        return 0;
    cursor_make(cursor, member + 1);
    return rewrite_add_module(rewriting_of(plan), site, err);
}

/* What a job wrote in the tree would be lost, and the next run would see it. A folder that is
 * read-only already has such folders above it. */
static void protect_folders(const char *root, const struct file_entry *entry)
{
    CLEANUP_FREE char *path =
        xasprintf("%s/%s%s", root, entry->path, entry->type == TYPE_DIRECTORY ? "/" : "");
    struct stat status;

    for (char *slash; (slash = strrchr(path, '/')) >= path + strlen(root);) {
        *slash = '\0';
        if (lstat(path, &status) < 0)
            continue;
        if (!(status.st_mode & S_IWUSR))
            break;
        chmod(path, S_IRUSR | S_IXUSR);
    }
}

int tree_build_finish(struct tree_build *self, struct error *err)
{
    const struct tree_plan *plan = &self->plan;
    const struct strv *sites = &plan->offer->relocation.sites;
    struct cursor cursor;
    int result = cursor_open(&cursor, plan->root, err);

    for (int i = 0; result == 0 && i < sites->count; i++)
        result = add_module(plan, &cursor, sites->items[i], err);
    for (int i = 0; result == 0 && i < plan->manifest->count; i++)
        if (bitmap_has(self->changed, i))
            result = fit_entry(plan, &cursor, &plan->manifest->entries[i], err);
    cursor_close(&cursor);
    for (int i = 0; result == 0 && i < plan->manifest->count; i++)
        if (bitmap_has(self->changed, i))
            protect_folders(plan->root, &plan->manifest->entries[i]);
    chmod(plan->root, S_IRUSR | S_IXUSR);
    remove_bases(plan);
    return result;
}

void tree_build_clear(struct tree_build *self)
{
    drop_unpacker(self);
    request_clear(&self->request);
    free(self->changed);
    *self = (struct tree_build){0};
}
