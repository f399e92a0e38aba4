#include "keeper/files/tree.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/files/cache.h"
#include "ship/archive/list_patch.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/os/libraries.h"
#include "util/path.h"

/* No keeper removes this name, so a tree that a host has seen over a network never changes. */
#define LASTING_USER "remote"

static struct tree_plan plan_of(const struct shipped_tree *tree)
{
    return (struct tree_plan){&tree->message.offer, &tree->manifest, tree->cache,
                              tree->path,           tree->root,      tree->with_converters};
}

/* Lets go of the tree that it had. `path` may be NULL. Returns whether it holds that one now. */
static bool hold(struct shipped_tree *tree, const char *path, bool is_new)
{
    if (tree->lock >= 0)
        close(tree->lock);
    free(tree->path);
    free(tree->root);
    tree->path = xstrdup(path);
    tree->root = path ? path_from(path, ROOT_NAME) : NULL;
    tree->lock = path ? cache_hold_tree(path, is_new) : -1;
    return tree->lock >= 0;
}

static bool is_offered_list(const struct shipped_tree *tree, struct bytes encoded)
{
    return encoded.start &&
           strcmp(digest_of(encoded.start, encoded.size).text, tree->message.offer.tree) == 0;
}

static bool is_whole(const struct shipped_tree *tree, struct bytes encoded)
{
    struct tree_plan plan = plan_of(tree);
    struct file_entry entry;

    while (encoded.size)
        if (!entry_take(&encoded, &entry) || !tree_has_entry(&plan, &entry))
            return false;
    return true;
}

static bool still_has_list(const char *path, struct bytes list)
{
    struct bytes now = cache_read_list(path, "manifest");
    bool does = now.size == list.size && memcmp(now.start, list.start, list.size) == 0;

    free((char *)now.start);
    return does;
}

/* `list` was read before the tree had this user, when another keeper could still change it. */
static bool adopt(struct shipped_tree *tree, const char *path, struct bytes list)
{
    CLEANUP_FREE char *mark = xasprintf("%s/" USERS_FOLDER "/%s", path, tree->user);
    bool never_changes = !strchr(basename(path), '.');

    if (!is_offered_list(tree, list) || !hold(tree, path, false))
        return false;
    bool is_new_user = !never_changes && mknod(mark, S_IFREG | S_IRUSR, 0) == 0;

    if ((never_changes || ((is_new_user || errno == EEXIST) && still_has_list(path, list))) &&
        is_whole(tree, list))
        return true;
    if (is_new_user && strcmp(tree->user, LASTING_USER) != 0)
        unlink(mark);
    return false;
}

static const char *variant(const struct shipped_tree *tree)
{
    return tree->message.offer.with_glibc ? "-glibc" : tree->with_converters ? "-gconv" : "";
}

/* Besides the family's trees, the cache may have one that is named by its manifest's hash. */
static bool find_whole(struct shipped_tree *tree)
{
    CLEANUP(strv_clear) struct strv paths = {0};
    CLEANUP_FREE char *name =
        xasprintf("%.32s%s", basename(tree->message.offer.tree), variant(tree));
    bool is_found = false;

    cache_list_family(tree->cache, tree->family, &paths);
    strv_take(&paths, cache_tree_path(tree->cache, name));
    for (int i = 0; !is_found && i < paths.count; i++) {
        struct bytes list = cache_read_list(paths.items[i], "manifest");

        is_found = adopt(tree, paths.items[i], list);
        if (!is_found && tree->earlier.start == NULL)
            tree->earlier = list;
        else
            free((char *)list.start);
    }
    if (!is_found)
        hold(tree, NULL, false);
    return is_found;
}

static bool follows_another(struct shipped_tree *tree, const char *run)
{
    const struct offer_message *offer = &tree->message.offer;
    CLEANUP_FREE char *folder = cache_tree_path(tree->cache, ""),
                      *subject =
                          xasprintf("%s %d %s %s", run, offer->job, offer->tree, tree->family);

    return offer->may_defer && sharing_join(&tree->sharing, folder, subject);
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

/* Files in a tree name its path, so a host that has the cache at another needs other trees. */
static char *name_family(const struct shipped_tree *tree)
{
    CLEANUP_FREE char *text = xasprintf("%s %s", tree->message.offer.family, tree->cache);

    return xasprintf("%.16s%s.", digest_of(text, strlen(text)).text, variant(tree));
}

enum tree_state tree_open(struct shipped_tree *tree, const struct message *offer, const char *run,
                          const char *user, struct error *err)
{
    *tree = (struct shipped_tree){TREE_FAILED, .user = user,
                                  .cache = cache_open(offer->offer.cache, err), .lock = -1};
    message_copy(offer, &tree->message);
    if (tree->cache == NULL)
        return TREE_FAILED;
    if (!cache_is_local(tree->cache))
        tree->user = LASTING_USER;
    tree->folder_lock = path_lock_folder(tree->cache);
    tree->with_converters =
        offer->offer.relocation.needs_converters && (offer->offer.with_glibc || !has_converters());
    tree->family = name_family(tree);
    tree->state = find_whole(tree)             ? TREE_WHOLE
                  : follows_another(tree, run) ? TREE_DEFERRED
                                               : TREE_WANTS_MANIFEST;
    return tree->state == TREE_WANTS_MANIFEST && offer->data.size
               ? tree_take_manifest(tree, offer->data, err)
               : tree->state;
}

enum tree_state tree_open_originals(struct shipped_tree *tree, const struct message *offer,
                                    const char *folder, struct error *err)
{
    *tree = (struct shipped_tree){.root = path_from(folder, ROOT_NAME), .lock = -1};
    message_copy(offer, &tree->message);
    return tree->state = symlink("/", tree->root) < 0 && errno != EEXIST
                             ? fail(err, "cannot make %s: %m", tree->root)
                             : TREE_WHOLE;
}

/* Takes a tree that has no users, and lists what it holds. One with a damaged list is given up. */
static bool take_idle(struct shipped_tree *tree, const char *path, struct manifest *former)
{
    CLEANUP_FREE char *users = path_from(path, USERS_FOLDER);

    if (!hold(tree, path, false) || rmdir(users) < 0)
        return false;
    struct bytes list = cache_read_list(path, "manifest");
    bool is_listed = list.size && manifest_decode(former, list, &(struct error){0}) == 0;

    free((char *)list.start);
    if (!is_listed)
        manifest_clear(former);
    return is_listed;
}

static bool make_new(struct shipped_tree *tree)
{
    CLEANUP_FREE char *name = xasprintf("%sXXXXXX", tree->family),
                      *path = cache_tree_path(tree->cache, name);

    hold(tree, NULL, false);
    cache_forget_size(tree->cache);
    return mkdtemp(path) && hold(tree, path, true);
}

static bool write_list(const struct shipped_tree *tree, struct bytes list)
{
    errno = ENOSPC; /* which a short write means */
    return pwrite(tree->lock, list.start, list.size, 0) == (ssize_t)list.size &&
           ftruncate(tree->lock, (off_t)list.size) == 0;
}

static int begin_build(struct shipped_tree *tree, struct bytes list, struct error *err)
{
    CLEANUP(strv_clear) struct strv family = {0};
    CLEANUP(manifest_clear) struct manifest former = {0};
    bool is_taken = false;

    cache_list_family(tree->cache, tree->family, &family);
    for (int i = 0; cache_is_local(tree->cache) && !is_taken && i < family.count; i++)
        is_taken = take_idle(tree, family.items[i], &former);
    if (!(is_taken || make_new(tree)) || !write_list(tree, list))
        return fail(err, "cannot write in %s: %m", tree->cache);
    CLEANUP_FREE char *bases =
        family.count ? path_from(is_taken ? tree->path : family.items[0], ROOT_NAME) : NULL;

    tree->build.plan = plan_of(tree);
    return tree_build_begin(&tree->build, &former, bases, err);
}

/* The folder of users appears with this one in it, so that nobody takes the tree for idle. */
static int publish(const struct shipped_tree *tree, struct error *err)
{
    CLEANUP_FREE char *users = path_from(tree->path, USERS_FOLDER),
                      *draft = xasprintf("%s.new", users), *mark = path_from(draft, tree->user);

    return mkdir(draft, S_IRWXU) < 0 || mknod(mark, S_IFREG | S_IRUSR, 0) < 0 ||
                   rename(draft, users) < 0
               ? fail(err, "cannot write in %s: %m", tree->cache)
               : 0;
}

static enum tree_state give_up(struct shipped_tree *tree)
{
    tree_build_clear(&tree->build);
    if (tree->path)
        remove_tree(tree->path);
    hold(tree, NULL, false);
    return tree->state = TREE_FAILED;
}

static enum tree_state finish(struct shipped_tree *tree, struct error *err)
{
    if (tree_build_finish(&tree->build, err) < 0 || publish(tree, err) < 0)
        return give_up(tree);
    bool had_bases = tree->build.request.base_count > 0;

    tree_build_clear(&tree->build);
    manifest_clear(&tree->manifest);
    if (had_bases) /* which could not be removed to make room */
        cache_trim(tree->cache, (long long)tree->message.offer.limit_mib << 20, 0);
    return tree->state = TREE_WHOLE;
}

enum tree_state tree_take_manifest(struct shipped_tree *tree, struct bytes patch, struct error *err)
{
    struct bytes list = list_unpack(patch, tree->earlier);
    int result = is_offered_list(tree, list) ? manifest_decode(&tree->manifest, list, err)
                                             : fail(err, "the list of files is damaged");

    if (result == 0)
        result = begin_build(tree, list, err);
    free((char *)list.start);
    if (result < 0)
        return give_up(tree);
    return tree->build.unpacker ? (tree->state = TREE_WANTS_FILES) : finish(tree, err);
}

enum tree_state tree_take(struct shipped_tree *tree, struct bytes piece, bool is_last,
                          struct error *err)
{
    if (unpacker_take(tree->build.unpacker, piece, is_last, err) < 0)
        return give_up(tree);
    if (is_last && !request_spoiled_again(&tree->build.request))
        return finish(tree, err);
    return is_last && tree_build_await_files(&tree->build, err) < 0 ? give_up(tree)
                                                                    : TREE_WANTS_FILES;
}

void tree_close(struct shipped_tree *tree)
{
    if (tree->state == TREE_WANTS_FILES)
        give_up(tree);
    hold(tree, NULL, false);
    sharing_leave(&tree->sharing);
    if (tree->folder_lock > 0)
        close(tree->folder_lock);
    manifest_clear(&tree->manifest);
    message_release(&tree->message);
    free((char *)tree->earlier.start);
    free(tree->family);
    free(tree->cache);
}
