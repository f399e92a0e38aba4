#include "keeper/files/tree.h"

#include <errno.h>
#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/files/cache.h"
#include "keeper/files/rewrite.h"
#include "keeper/run/run_files.h"
#include "ship/archive/packer.h"
#include "ship/archive/places.h"
#include "ship/archive/writer.h"
#include "util/alloc.h"
#include "util/os/libraries.h"
#include "util/path.h"

enum {
    WALK_DESCRIPTORS = 16
};

static bool is_needed(const struct shipped_tree *tree, const struct file_entry *entry)
{
    if (entry->flags & FILE_IS_CONVERTER)
        return tree->with_converters;
    return tree->message.offer.with_glibc || !(entry->flags & FILE_IS_GLIBC);
}

static bool is_wrapped(const struct shipped_tree *tree, const struct file_entry *entry)
{
    return (entry->flags & FILE_HAS_OWN_LOADER) ||
           (tree->message.offer.with_glibc && (entry->flags & FILE_IS_PROGRAM));
}

/* A file that was rewritten has the time that was sent, but a size of its own. */
static bool is_intact(const char *path, const struct file_entry *entry)
{
    struct stat status;

    if (entry->flags & FILE_NAMES_PLACES)
        return lstat(path, &status) == 0 && status.st_mtime == entry->mtime;
    return cache_file_is_intact(path, entry);
}

static bool is_whole(const struct shipped_tree *tree, const char *root)
{
    bool whole = true;

    for (const struct file_entry *at = tree->manifest.entries;
         whole && at < tree->manifest.entries + tree->manifest.count; at++) {
        CLEANUP_FREE char *path = path_from(root, at->path),
                          *file = is_wrapped(tree, at) ? rewrite_wrapped_path(path) : xstrdup(path);

        if (is_needed(tree, at) && at->type == TYPE_FILE)
            whole = is_intact(file, at);
        if (at->type != TYPE_FILE || is_wrapped(tree, at))
            whole = whole && lstat(path, &(struct stat){0}) == 0;
    }
    return whole;
}

static int take_manifest(struct shipped_tree *tree, struct bytes encoded, struct error *err)
{
    manifest_clear(&tree->manifest);
    if (!encoded.start ||
        strcmp(digest_of(encoded.start, encoded.size).text, tree->message.offer.tree) != 0)
        return fail(err, "the list of files is damaged");
    return manifest_decode(&tree->manifest, encoded, err);
}

/* Returns the lock on the cache's own tree of that name, if there is one and it is whole. */
static int adopt_stored(struct shipped_tree *tree)
{
    int lock = cache_hold_tree(tree->path, false);
    struct stat status;
    struct error ignored;

    if (lock < 0)
        return -1;
    size_t size = fstat(lock, &status) == 0 ? (size_t)status.st_size : 0;
    CLEANUP_FREE char *bytes = xmalloc(size + 1);
    bool is_good = (tree->manifest.count ||
                    (pread(lock, bytes, size, 0) == (ssize_t)size &&
                     take_manifest(tree, (struct bytes){bytes, size}, &ignored) == 0)) &&
                   is_whole(tree, tree->root);

    if (is_good)
        return lock;
    close(lock);
    return -1;
}

static int begin_draft(struct shipped_tree *tree, struct error *err)
{
    char *draft = cache_tree_path(tree->cache, "draft.XXXXXX");

    if (mkdtemp(draft) == NULL) {
        free(draft);
        return fail(err, "cannot write in %s: %m", tree->cache);
    }
    struct bytes encoded = manifest_encode(&tree->manifest);
    CLEANUP_FREE char *root = path_from(tree->draft = draft, ROOT_NAME);

    tree->lock = cache_hold_tree(draft, true);
    errno = tree->lock < 0 ? errno : ENOSPC; /* which a short write means */
    bool is_made = tree->lock >= 0 &&
                   write(tree->lock, encoded.start, encoded.size) == (ssize_t)encoded.size &&
                   mkdir(root, S_IRWXU) == 0;
    int result = is_made ? 0 : fail(err, "cannot write in %s: %m", tree->cache);

    free((char *)encoded.start);
    return result;
}

/* Another keeper may remove a file at any moment before it is linked; it is then wanted too. */
static bool link_from_cache(const struct shipped_tree *tree, struct writer *writer,
                            const struct file_entry *entry)
{
    CLEANUP_FREE char *object = cache_object_path(tree->cache, entry);
    struct error ignored;
    bool is_cached = cache_file_is_intact(object, entry);

    if (!is_cached)
        unlink(object);

    return is_cached && writer_link(writer, entry, object, &ignored) == 0;
}

static int make_other(const struct shipped_tree *tree, struct writer *writer,
                      const struct file_entry *entry, struct error *err)
{
    struct file_entry own = *entry;
    CLEANUP_FREE char *target = own.target = rewrite_target(
        (struct rewriting){.root = tree->root, &tree->message.offer.relocation}, entry);

    return writer_begin(writer, &own, err);
}

/* Links the cached files into the draft, and sets a bit for each of the others. Returns their total
 * size plus one for each, so that empty files count; or -1. */
static long long fill_draft(struct shipped_tree *tree, const char *root, char *bits,
                            struct error *err)
{
    struct writer writer;
    long long bytes = writer_open(&writer, root, err);

    for (int i = 0; bytes >= 0 && i < tree->manifest.count; i++) {
        const struct file_entry *entry = &tree->manifest.entries[i];

        if (entry->type != TYPE_FILE && make_other(tree, &writer, entry, err) < 0) {
            bytes = -1;
        } else if (entry->type == TYPE_FILE && is_needed(tree, entry) &&
                   !link_from_cache(tree, &writer, entry)) {
            bitmap_add(bits, i);
            bytes += entry->size + 1;
        }
    }
    writer_close(&writer);
    return bytes;
}

static void on_file_made(void *owner, const struct file_entry *entry)
{
    const struct shipped_tree *tree = owner;
    CLEANUP_FREE char *path = xasprintf("%s/" ROOT_NAME "/%s", tree->draft, entry->path);
    CLEANUP_FREE char *object = cache_object_path(tree->cache, entry);
    bool is_shared = link(path, object) == 0; /* unless another keeper was first */

    (void)is_shared;
}

/* Renames the draft into place. If another keeper's tree is there, uses that one, or replaces it if
 * it is damaged. */
static int publish(struct shipped_tree *tree, struct error *err)
{
    for (int attempt = 0; attempt < 3; attempt++) {
        if (rename(tree->draft, tree->path) == 0) {
            free(tree->draft);
            tree->draft = NULL;
            return 0;
        }
        int lock = adopt_stored(tree);
        CLEANUP_FREE char *aside = xasprintf("%s.old", tree->draft);

        if (lock < 0 && rename(tree->path, aside) == 0)
            remove_tree(aside);
        if (lock >= 0) {
            close(tree->lock);
            tree->lock = lock;
            return 0;
        }
    }
    return fail(err, "cannot make %s: %m", tree->path);
}

static void drop_draft(struct shipped_tree *tree)
{
    unpacker_free(tree->unpacker);
    if (tree->draft)
        remove_tree(tree->draft);
    free(tree->draft);
    tree->unpacker = NULL;
    tree->draft = NULL;
}

/* What a job wrote in the tree would be lost, and the next run would see it. */
static int protect_folder(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)where;
    if (type == FTW_D)
        chmod(path, S_IRUSR | S_IXUSR);
    return 0;
}

static int finish_draft(struct shipped_tree *tree, struct error *err)
{
    CLEANUP_FREE char *root = path_from(tree->draft, ROOT_NAME);
    struct rewriting rewriting = {root, tree->root, &tree->message.offer.relocation};
    int result = rewrite_add_modules(rewriting, err);

    for (const struct file_entry *at = tree->manifest.entries;
         result == 0 && at < tree->manifest.entries + tree->manifest.count; at++) {
        if (at->flags & FILE_NAMES_PLACES)
            result = rewrite_places(rewriting, at, err);
        if (result == 0 && is_wrapped(tree, at))
            result = rewrite_wrap(rewriting, at, err);
    }
    if (result == 0 && !is_whole(tree, root))
        result = fail(err, "not all files have arrived in %s; try again", tree->cache);
    if (result == 0 && nftw(root, protect_folder, WALK_DESCRIPTORS, FTW_PHYS) == 0)
        result = publish(tree, err);
    else if (result == 0)
        result = fail(err, "cannot read %s: %m", root);
    drop_draft(tree);
    return result;
}

static enum tree_state build(struct shipped_tree *tree, struct bytes *wanted, struct error *err)
{
    if (begin_draft(tree, err) < 0)
        return TREE_FAILED;
    size_t size = bitmap_size(tree->manifest.count);
    char *root = path_from(tree->draft, ROOT_NAME), *bits = xcalloc(size, 1);
    long long bytes = fill_draft(tree, root, bits, err);

    if (bytes > 0 && cache_make_room(tree->cache, (long long)tree->message.offer.limit_mib << 20,
                                     bytes, "--ship-cache", err) == 0)
        tree->unpacker =
            unpacker_create(root, (struct unpacker_handler){tree, .made = on_file_made}, err);
    free(root);
    if (tree->unpacker) {
        *wanted = (struct bytes){bits, size};
        return TREE_WANTS_FILES;
    }
    free(bits);
    return bytes == 0 && finish_draft(tree, err) == 0 ? TREE_WHOLE : TREE_FAILED;
}

/* Small installations keep only a few, and not this one. */
static bool has_converters(void)
{
    CLEANUP(strv_clear) struct strv system = {0};

    libraries_system_folders(&system);
    CLEANUP_FREE char *libc = libraries_search(&system, "libc.so.6");
    CLEANUP_FREE char *folder = libc ? path_folder(libc) : NULL;
    CLEANUP_FREE char *module = folder ? path_from(folder, "gconv/ISO8859-2.so") : NULL;

    return module && access(module, F_OK) == 0;
}

enum tree_state tree_open(struct shipped_tree *tree, const struct message *offer,
                          struct bytes *wanted, struct error *err)
{
    *tree = (struct shipped_tree){.cache = cache_open(offer->offer.cache, err), .lock = -1};
    message_copy(offer, &tree->message);
    if (tree->cache == NULL)
        return TREE_FAILED;
    tree->folder_lock = path_lock_folder(tree->cache);
    tree->with_converters =
        offer->offer.relocation.needs_converters && (offer->offer.with_glibc || !has_converters());
    CLEANUP_FREE char *name = xasprintf("%.32s%s", basename(offer->offer.tree),
                                        offer->offer.with_glibc ? "-glibc"
                                        : tree->with_converters ? "-gconv"
                                                                : "");

    tree->path = cache_tree_path(tree->cache, name);
    tree->root = path_from(tree->path, ROOT_NAME);
    if ((tree->lock = adopt_stored(tree)) >= 0)
        return TREE_WHOLE;
    if (offer->data.size == 0)
        return TREE_WANTS_MANIFEST;
    struct bytes encoded = unpack_bytes(offer->data);
    int result = take_manifest(tree, encoded, err);

    free((char *)encoded.start);
    return result < 0 ? TREE_FAILED : build(tree, wanted, err);
}

enum tree_state tree_open_originals(struct shipped_tree *tree, const struct message *offer,
                                    const char *folder, struct error *err)
{
    *tree = (struct shipped_tree){.root = path_from(folder, ROOT_NAME), .lock = -1};
    message_copy(offer, &tree->message);
    return symlink("/", tree->root) < 0 && errno != EEXIST
               ? fail(err, "cannot make %s: %m", tree->root)
               : TREE_WHOLE;
}

int tree_take(struct shipped_tree *tree, struct bytes piece, bool is_last, struct error *err)
{
    if (tree->unpacker == NULL)
        return fail(err, "its keeper got a file that it did not ask for");
    if (unpacker_take(tree->unpacker, piece, is_last, err) == 0)
        return is_last ? finish_draft(tree, err) : 0;
    drop_draft(tree);
    return -1;
}

void tree_close(struct shipped_tree *tree)
{
    drop_draft(tree);
    if (tree->lock >= 0)
        close(tree->lock);
    if (tree->folder_lock > 0)
        close(tree->folder_lock);
    manifest_clear(&tree->manifest);
    message_release(&tree->message);
    free(tree->cache);
    free(tree->path);
    free(tree->root);
}
