#include "keeper/files/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "keeper/run/run_files.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

enum {
    SECONDS_TO_LOCK = 60, /* how long an unlocked, unfinished tree is kept */
    MOST_TREES = 32,      /* each costs its directories, whatever files it shares */
};

static bool supports_hard_links(const char *cache)
{
    CLEANUP_FREE char *one = xasprintf("%s/probe.XXXXXX", cache), *other = NULL;
    int fd = mkostemp(one, O_CLOEXEC);
    bool works = true; /* a full disk is reported later, with its numbers */

    if (fd >= 0) {
        close(fd);
        works =
            link(one, other = xasprintf("%s.link", one)) == 0 || errno == ENOSPC || errno == EDQUOT;
        unlink(other);
        unlink(one);
    }
    return works;
}

/* Returns why the place will not do, or NULL. */
static const char *prepare(const char *place, const char *cache)
{
    CLEANUP_FREE char *objects = path_from(cache, "objects"), *trees = path_from(cache, "trees");
    const char *objection = NULL;
    struct statvfs system;

    if (strpbrk(place, ":;$ "))
        objection = "has a name that the loader cannot take";
    else if (path_make_private(place, true) < 0)
        objection = "is read-only, full or not yours";
    else if (statvfs(place, &system) == 0 && (system.f_flag & ST_NOEXEC))
        objection = "is mounted noexec";
    else if (access(trees, F_OK) < 0 && path_make_folders(objects, S_IRWXU) < 0)
        objection = "is full";
    else if (access(trees, F_OK) < 0 &&
             !(supports_hard_links(cache) && path_make_folders(trees, S_IRWXU) == 0))
        objection = "takes no hard links";
    if (objection)
        rmdir(place);
    return objection;
}

char *cache_open(const char *chosen, struct error *err)
{
    CLEANUP(strv_clear) struct strv places = {0};
    char *cache = NULL;

    if (chosen)
        strv_take(&places, xasprintf("%s/muster-ship-%u", chosen, geteuid()));
    else
        places_for_cache(&places);
    error_set(err, "no directory can hold programs to run:");
    for (int i = 0; i < places.count && cache == NULL; i++) {
        cache = path_from(places.items[i], CACHE_VERSION);
        const char *objection = prepare(places.items[i], cache);

        if (objection) {
            error_set(err, "%s %s %s;", err->text, places.items[i], objection);
            free(cache);
            cache = NULL;
        }
    }
    error_set(err, "%s name one with --ship-cache", err->text);
    return cache;
}

char *cache_object_path(const char *cache, const struct file_entry *entry)
{
    return xasprintf("%s/objects/%s-%o-%lld", cache, entry->hash.text, entry->mode, entry->mtime);
}

char *cache_tree_path(const char *cache, const char *name)
{
    return xasprintf("%s/trees/%s", cache, name);
}

bool cache_file_is_intact(const char *path, const struct file_entry *entry)
{
    struct stat status;

    return lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == entry->size &&
           status.st_mtime == entry->mtime && (status.st_mode & entry->mode) == entry->mode;
}

static int open_manifest(const char *tree, int flags)
{
    CLEANUP_FREE char *path = path_from(tree, "manifest");

    return open(path, O_RDWR | O_CLOEXEC | flags, 0600);
}

/* Where the file system has no locks, no tree is ever removed. */
int cache_hold_tree(const char *tree, bool is_new)
{
    int fd = open_manifest(tree, is_new ? O_CREAT : 0);

    if (fd >= 0) {
        flock(fd, LOCK_SH);
        futimens(fd, NULL);
    }
    return fd;
}

/* Removes the objects that no tree links to, and returns the total size of the rest. */
static long long remove_unlinked_objects(const char *cache)
{
    CLEANUP_FREE char *path = path_from(cache, "objects");
    DIR *objects = opendir(path);
    long long bytes = 0;
    struct stat status;

    for (struct dirent *object; objects && (object = readdir(objects));) {
        if (fstatat(dirfd(objects), object->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        if (status.st_nlink == 1)
            unlinkat(dirfd(objects), object->d_name, 0);
        else
            bytes += status.st_size;
    }
    if (objects)
        closedir(objects);
    return bytes;
}

struct stored_tree {
    char *path;
    struct timespec used;
    bool is_draft;
};

static int compare_use(const void *one, const void *other)
{
    const struct stored_tree *a = one, *b = other;

    if (a->is_draft != b->is_draft)
        return b->is_draft - a->is_draft;
    return a->used.tv_sec != b->used.tv_sec
               ? (a->used.tv_sec > b->used.tv_sec) - (a->used.tv_sec < b->used.tv_sec)
               : (int)(a->used.tv_nsec - b->used.tv_nsec);
}

static int list_trees(const char *cache, struct stored_tree **list)
{
    CLEANUP_FREE char *folder = path_from(cache, "trees");
    DIR *trees = opendir(folder);
    int count = 0;

    for (struct dirent *tree; trees && (tree = readdir(trees));) {
        CLEANUP_FREE char *manifest = xasprintf("%s/manifest", tree->d_name);
        struct stat status;

        if (tree->d_name[0] != '.' && (fstatat(dirfd(trees), manifest, &status, 0) == 0 ||
                                       fstatat(dirfd(trees), tree->d_name, &status, 0) == 0))
            *APPEND(*list, count) =
                (struct stored_tree){path_from(folder, tree->d_name), status.st_mtim,
                                     starts_with(tree->d_name, "draft.")};
    }
    if (trees)
        closedir(trees);
    if (count)
        qsort(*list, (size_t)count, sizeof **list, compare_use);
    return count;
}

static bool remove_if_unused(const struct stored_tree *tree)
{
    int fd = open_manifest(tree->path, 0);
    bool is_free = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0;

    if (is_free && tree->is_draft)
        is_free = tree->used.tv_sec < time(NULL) - SECONDS_TO_LOCK;
    if (is_free)
        remove_tree(tree->path);
    if (fd >= 0)
        close(fd);
    return is_free;
}

void cache_trim(const char *cache, long long limit, long long coming)
{
    long long bytes = remove_unlinked_objects(cache);
    CLEANUP_FREE struct stored_tree *trees = NULL;
    int count = list_trees(cache, &trees);

    for (int i = 0; i < count; i++) {
        bool is_over = bytes + coming > limit || count - i > MOST_TREES;

        if ((trees[i].is_draft || is_over) && remove_if_unused(&trees[i]))
            bytes = remove_unlinked_objects(cache);
        free(trees[i].path);
    }
}
