#include "keeper/files/cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "keeper/os/mount_point.h"
#include "keeper/run/run_files.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

enum {
    XFS_TYPE = 0x58465342, /* older headers lack these two */
    ZFS_TYPE = 0x2fc12fc1,
    SECONDS_TO_KEEP = 24 * 3600, /* an object that has lost its tree, as an edit may be undone */
    MOST_UNCOUNTED = 32,         /* additions to the objects, before all are counted again */
    SECONDS_TO_LOCK = 60,        /* how long an unlocked, unfinished tree is kept */
    MOST_TREES = 32, /* and so many copies; each costs its directories, whatever files it shares */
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

/* The best first. */
enum storage {
    STORAGE_DISK,
    STORAGE_NETWORK,
    STORAGE_MEMORY,
    STORAGE_COUNT
};

static enum storage storage_of(const char *place)
{
    CLEANUP_FREE char *existing = mount_point_existing_part(place);
    struct statfs system;

    if (statfs(existing, &system) < 0 || system.f_type == TMPFS_MAGIC ||
        system.f_type == RAMFS_MAGIC)
        return STORAGE_MEMORY;
    return system.f_type == NFS_SUPER_MAGIC ? STORAGE_NETWORK : STORAGE_DISK;
}

bool cache_is_local(const char *cache)
{
    static const unsigned long types[] = {
        EXT4_SUPER_MAGIC, XFS_TYPE,    BTRFS_SUPER_MAGIC,    ZFS_TYPE,
        F2FS_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC};
    struct statfs system = {0};

    statfs(cache, &system);
    for (int i = 0; i < COUNT_OF(types); i++)
        if ((unsigned)system.f_type == types[i])
            return true;
    return false;
}

static char *open_for_copies(const char *place, struct error *err)
{
    CLEANUP_FREE char *cache = path_from(place, CACHE_VERSION),
                      *copies = path_from(cache, "copies");
    struct statvfs system;

    if (path_make_private(place, true) < 0 || path_make_folders(copies, S_IRWXU) < 0)
        error_set(err, "%s %s is read-only, full or not yours;", err->text, place);
    else if (statvfs(place, &system) == 0 && (system.f_flag & ST_NOEXEC))
        error_set(err, "%s %s is mounted noexec;", err->text, place);
    else
        return xstrdup(cache);
    return NULL;
}

char *cache_open_for_copies(const char *run_dir, const char *chosen, struct error *err)
{
    CLEANUP(strv_clear) struct strv places = {0};
    char *cache = NULL;

    if (run_dir || chosen)
        strv_take(&places, xasprintf("%s/muster-ship-%u", run_dir ? run_dir : chosen, geteuid()));
    if (run_dir == NULL)
        places_for_cache(&places);
    error_set(err, "no directory can hold a copy of yours:");
    for (enum storage storage = 0; storage < STORAGE_COUNT; storage++)
        for (int i = 0; i < places.count && cache == NULL; i++)
            if (storage_of(places.items[i]) == storage)
                cache = open_for_copies(places.items[i], err);
    error_set(err, "%s name one with --run-dir", err->text);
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

struct bytes cache_read_list(const char *folder, const char *name)
{
    CLEANUP_FREE char *path = path_from(folder, name);
    struct stat status;
    size_t size = 0;
    char *bytes = stat(path, &status) == 0 ? file_read(path, (size_t)status.st_size, &size) : NULL;

    return (struct bytes){bytes, bytes ? size : 0};
}

static void write_size(const char *cache, long long bytes, int flags)
{
    CLEANUP_FREE char *path = path_from(cache, SIZE_FILE);
    int fd = open(path, O_WRONLY | O_CLOEXEC | flags, 0600);

    if (fd >= 0 && dprintf(fd, "%lld\n", bytes) < 0)
        unlink(path);
    if (fd >= 0)
        close(fd);
}

void cache_note_objects(const char *cache, long long bytes)
{
    write_size(cache, bytes, O_APPEND);
}

void cache_forget_size(const char *cache)
{
    CLEANUP_FREE char *path = path_from(cache, SIZE_FILE);

    unlink(path);
}

/* Returns no less than the size of all objects, or -1 if they must be counted. */
static long long read_size(const char *cache)
{
    CLEANUP(strv_clear) struct strv lines = {0};
    long long sum = 0;

    file_read_pieces(&lines, '\n', "%s/" SIZE_FILE, cache);
    for (int i = 0; i < lines.count; i++) {
        long long bytes = strtoll(lines.items[i], NULL, 10);

        if (i > MOST_UNCOUNTED || bytes < 0 || bytes > LLONG_MAX / 4 / MOST_UNCOUNTED)
            return -1;
        sum += bytes;
    }
    return lines.count ? sum : -1;
}

/* Removes the objects that no tree has linked to for so long. Returns the size of the rest. */
static long long remove_unlinked_objects(const char *cache, int seconds)
{
    CLEANUP_FREE char *path = path_from(cache, "objects");
    DIR *objects = opendir(path);
    long long bytes = 0;
    struct stat status;

    for (struct dirent *object; objects && (object = readdir(objects));) {
        if (fstatat(dirfd(objects), object->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
            !S_ISREG(status.st_mode))
            continue;
        if (status.st_nlink == 1 && (seconds == 0 || status.st_ctime < time(NULL) - seconds))
            unlinkat(dirfd(objects), object->d_name, 0);
        else
            bytes += status.st_size;
    }
    if (objects) {
        closedir(objects);
        write_size(cache, bytes, O_CREAT | O_TRUNC);
    }
    return bytes;
}

struct stored_tree {
    char *path;
    struct timespec used;
    bool is_draft, is_copy;
    long long bytes; /* of a copy */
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

long long cache_copy_bytes(const char *copy)
{
    CLEANUP_FREE char *index = path_from(copy, "manifest"), *start = file_read_start(index, 64);

    return starts_with(start, COPY_HEADING) ? strtoll(start + strlen(COPY_HEADING), NULL, 10) : 0;
}

bool cache_copy_is_idle(const char *copy)
{
    CLEANUP_FREE char *busy = path_from(copy, BUSY_MARK), *given = path_from(copy, GIVEN_AWAY_MARK);

    return access(busy, F_OK) < 0 && access(given, F_OK) < 0;
}

/* A tree that is named by its manifest's hash has no dot in its name, and no users. */
static bool is_unfinished(const char *path, bool is_copy)
{
    CLEANUP_FREE char *users = path_from(path, USERS_FOLDER);

    return is_copy ? starts_with(basename(path), DRAFT_STEM)
                   : strchr(basename(path), '.') && access(users, F_OK) < 0;
}

/* Adds the trees, or the idle copies, to a list of `count`. Returns the new count. */
static int list_stored(const char *cache, bool is_copy, struct stored_tree **list, int count)
{
    CLEANUP_FREE char *folder = path_from(cache, is_copy ? "copies" : "trees");
    DIR *trees = opendir(folder);

    for (struct dirent *tree; trees && (tree = readdir(trees));) {
        CLEANUP_FREE char *manifest = xasprintf("%s/manifest", tree->d_name);
        CLEANUP_FREE char *path = path_from(folder, tree->d_name);
        struct stat status;

        if (tree->d_name[0] != '.' && (!is_copy || cache_copy_is_idle(path)) &&
            (fstatat(dirfd(trees), manifest, &status, 0) == 0 ||
             fstatat(dirfd(trees), tree->d_name, &status, 0) == 0))
            *APPEND(*list, count) =
                (struct stored_tree){xstrdup(path), status.st_mtim, is_unfinished(path, is_copy),
                                     is_copy, is_copy ? cache_copy_bytes(path) : 0};
    }
    if (trees)
        closedir(trees);
    return count;
}

void cache_list_family(const char *cache, const char *family, struct strv *paths)
{
    CLEANUP_FREE struct stored_tree *stored = NULL;
    int count = list_stored(cache, false, &stored, 0);

    if (count)
        qsort(stored, (size_t)count, sizeof *stored, compare_use);
    while (count--) {
        const char *name = basename(stored[count].path);

        /* --purge adds to the name of a tree that it is removing. */
        if (!stored[count].is_draft && starts_with(name, family) &&
            !strchr(name + strlen(family), '.'))
            strv_add(paths, stored[count].path);
        free(stored[count].path);
    }
}

static bool remove_if_unused(const struct stored_tree *tree)
{
    int fd = open_manifest(tree->path, 0);
    bool is_free = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) == 0;

    if (is_free && tree->is_draft)
        is_free = tree->used.tv_sec < time(NULL) - SECONDS_TO_LOCK;
    if (is_free && tree->is_copy)
        is_free = cache_copy_is_idle(tree->path);
    if (is_free)
        remove_tree(tree->path);
    if (fd >= 0)
        close(fd);
    return is_free;
}

void cache_trim(const char *cache, long long limit, long long coming)
{
    CLEANUP_FREE struct stored_tree *stored = NULL;
    int trees = list_stored(cache, false, &stored, 0),
        count = list_stored(cache, true, &stored, trees);
    int copies = count - trees;
    long long object_bytes = read_size(cache), copy_bytes = 0;

    for (int i = 0; i < count; i++)
        copy_bytes += stored[i].bytes;
    if (object_bytes < 0)
        object_bytes = remove_unlinked_objects(cache, SECONDS_TO_KEEP);
    if (object_bytes + copy_bytes + coming > limit)
        object_bytes = remove_unlinked_objects(cache, 0);
    if (count)
        qsort(stored, (size_t)count, sizeof *stored, compare_use);
    for (struct stored_tree *at = stored; at && at < stored + count; at++) {
        int *left = at->is_copy ? &copies : &trees;
        bool is_full = object_bytes + copy_bytes + coming > limit;

        if ((at->is_draft || is_full || *left > MOST_TREES) && remove_if_unused(at)) {
            copy_bytes -= at->bytes;
            object_bytes =
                at->is_copy || !is_full ? object_bytes : remove_unlinked_objects(cache, 0);
        }
        --*left;
        free(at->path);
    }
}

static long long free_bytes(const char *path)
{
    struct statvfs system;

    return statvfs(path, &system) == 0 && system.f_blocks
               ? (long long)(system.f_bavail * system.f_frsize)
               : LLONG_MAX;
}

int cache_make_room(const char *cache, long long limit, long long coming, const char *option,
                    struct error *err)
{
    cache_trim(cache, limit, coming);
    if (free_bytes(cache) < coming)
        cache_trim(cache, 0, coming);
    if (free_bytes(cache) >= coming)
        return 0;
    return fail(err,
                "the disk of %s is full: %.1f MiB are needed, and %.1f are free; make room, or "
                "name another place with %s",
                cache, (double)coming / (1 << 20), (double)free_bytes(cache) / (1 << 20), option);
}
