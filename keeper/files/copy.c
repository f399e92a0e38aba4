#include "keeper/files/copy.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/writer.h"
#include "util/alloc.h"

struct copy_walk {
    struct copy *copy;
    struct copy_scan *scan;
    dev_t device;
    char path[PATH_MAX];
    struct error *err;
};

struct copy *copy_open(const char *root, const char *directory, struct error *err)
{
    struct copy *self = xcalloc(1, sizeof *self);
    struct statfs system = {0};

    self->directory = xstrdup(directory);
    if (cursor_open(&self->cursor, root, err) < 0) {
        copy_free(self);
        return NULL;
    }
    fstatfs(self->cursor.root_fd, &system);
    self->is_in_memory = system.f_type == TMPFS_MAGIC;
    self->is_remote = system.f_type == NFS_SUPER_MAGIC;
    return self;
}

void copy_free(struct copy *self)
{
    if (self == NULL)
        return;
    cursor_close(&self->cursor);
    manifest_clear(&self->index);
    ignore_clear(&self->rules);
    free(self->states);
    free(self->directory);
    free(self);
}

struct file_entry *copy_find(const struct copy *self, const char *path)
{
    struct file_entry *entry = manifest_find(&self->index, path);

    return entry && entry->type != TYPE_NONE ? entry : NULL;
}

struct path_state *copy_state(const struct copy *self, const struct file_entry *indexed)
{
    return &self->states[indexed - self->index.entries];
}

struct path_state *copy_record(struct copy *self, const struct file_entry *entry)
{
    struct file_entry plain = *entry;
    int count = self->index.count;

    plain.source = NULL;
    plain.flags &= FILE_IS_SHIPPED;
    struct file_entry *own = manifest_add_copy(&self->index, &plain);

    if (count < self->index.count) {
        (void)APPEND(self->states, count);
    } else {
        plain.path = own->path;
        plain.target = xstrdup(entry->target);
        self->index.bytes += plain.size - own->size;
        free(own->target);
        *own = plain;
    }
    self->has_changed = true;
    *copy_state(self, own) = (struct path_state){0};
    return copy_state(self, own);
}

static int stat_path(struct copy *self, const char *path, struct stat *status)
{
    int folder = cursor_find(&self->cursor, path);

    return folder < 0 ? -1 : fstatat(folder, basename(path), status, AT_SYMLINK_NOFOLLOW);
}

struct path_state *copy_record_made(struct copy *self, const struct file_entry *entry)
{
    struct file_entry made = *entry;
    struct stat status = {0};

    stat_path(self, entry->path, &status);
    made.stamp = file_stamp(&status);
    return copy_record(self, &made);
}

/* A directory's stamp moves with its contents, so only its mode counts. */
static bool is_unchanged(const struct file_entry *indexed, const struct stat *status)
{
    if (indexed == NULL || (indexed->type == TYPE_DIRECTORY) != S_ISDIR(status->st_mode))
        return false;
    if (indexed->type == TYPE_DIRECTORY)
        return entry_disk_mode(indexed) ==
               ((status->st_mode & DIRECTORY_MODES) | S_IRUSR | S_IXUSR);
    return file_stamp_equals(indexed->stamp, file_stamp(status));
}

bool copy_is_as_indexed(struct copy *self, const char *path)
{
    const struct file_entry *indexed = copy_find(self, path);
    struct stat status;

    return stat_path(self, path, &status) < 0 ? indexed == NULL : is_unchanged(indexed, &status);
}

bool copy_sends_home(const struct copy *self, const char *path, bool is_directory)
{
    const char *inner = place_below(self->directory, path);

    return inner && *inner &&
           !(self->is_mirror ? ignore_protects : ignore_covers)(&self->rules, inner, is_directory);
}

/* A write through a mapping need not move any of a file's times. If one has not, this does. */
static bool has_hidden_change(int folder, const char *name, const struct file_entry *indexed)
{
    if (indexed->type != TYPE_FILE || !indexed->hash.text[0] ||
        indexed->size != indexed->stamp.size)
        return false;
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool has_changed =
        fd >= 0 && strcmp(digest_of_file(fd, indexed->size).text, indexed->hash.text) != 0;

    if (has_changed)
        futimens(fd, NULL);
    if (fd >= 0)
        close(fd);
    return has_changed;
}

static bool must_be_read_again(const struct copy_walk *walk, const struct file_entry *indexed)
{
    const struct path_state *state = copy_state(walk->copy, indexed);

    return walk->scan->is_for_home &&
           (state->is_unsure || state->is_unfinished || state->sends_whole);
}

static void add_difference(struct copy_walk *walk, int folder, const char *name,
                           const struct stat *status)
{
    char target[PATH_MAX] = "";

    if (S_ISLNK(status->st_mode) && readlinkat(folder, name, target, sizeof target - 1) < 0) {
        walk->scan->has_missed = true;
        return;
    }
    struct file_entry entry = entry_from_status(walk->path, target, status);

    manifest_add_copy(&walk->scan->differences, &entry);
}

static int walk_folder(struct copy_walk *walk, int parent, const char *name);

static int visit(struct copy_walk *walk, int folder, const char *name)
{
    struct copy *copy = walk->copy;
    const struct file_entry *indexed = copy_find(copy, walk->path);
    struct stat status;

    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        walk->scan->has_missed = true;
        return errno == ENOENT
                   ? 0
                   : fail(walk->err, "cannot read %s/%s: %m", copy->cursor.root, walk->path);
    }
    bool is_directory = S_ISDIR(status.st_mode), is_same = is_unchanged(indexed, &status);

    if (!(is_directory || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)) &&
        walk->scan->is_for_home)
        return 0;
    if (indexed)
        copy_state(copy, indexed)->is_seen = true;
    if (is_same && !is_directory && walk->scan->reads_content &&
        has_hidden_change(folder, name, indexed))
        is_same = fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0;
    if (is_same && !is_directory && !must_be_read_again(walk, indexed))
        return 0;
    if (walk->scan->skips_directory && strcmp(walk->path, copy->directory) == 0)
        return 0;
    if (walk->scan->is_for_home && !copy_sends_home(copy, walk->path, is_directory)) {
        copy->has_ignored |= strcmp(name, "__pycache__") != 0;
        return 0;
    }
    if (!is_same || !is_directory)
        add_difference(walk, folder, name, &status);
    if (!is_directory || status.st_dev != walk->device)
        return 0;
    if ((status.st_mode & (S_IRUSR | S_IXUSR)) != (S_IRUSR | S_IXUSR))
        fchmodat(folder, name, status.st_mode | S_IRUSR | S_IXUSR, 0);
    return walk_folder(walk, folder, name);
}

/* `walk->path` is that of the folder. */
static int walk_folder(struct copy_walk *walk, int parent, const char *name)
{
    int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), result = 0;
    size_t size = strlen(walk->path), room = sizeof walk->path - size;

    if (fd < 0) {
        walk->scan->has_missed = true;
        if (errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
            (errno == EACCES && !walk->copy->is_mirror))
            return 0;
        return fail(walk->err, "cannot read %s/%s: %m", walk->copy->cursor.root, walk->path);
    }
    DIR *folder = must_have(fdopendir(fd));

    for (struct dirent *entry; result == 0 && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if ((size_t)snprintf(walk->path + size, room, "%s%s", size ? "/" : "", entry->d_name) >=
            room)
            result = fail(walk->err, "a path is too long: %.200s...", walk->path);
        else
            result = visit(walk, fd, entry->d_name);
    }
    walk->path[size] = '\0';
    closedir(folder);
    return result;
}

static void add_deletions(struct copy *self, struct copy_scan *scan)
{
    for (int i = 0; i < self->index.count; i++) {
        const struct file_entry *entry = &self->index.entries[i];

        if (entry->type != TYPE_NONE && !self->states[i].is_seen &&
            (!scan->is_for_home ||
             (entry->stamp.inode &&
              copy_sends_home(self, entry->path, entry->type == TYPE_DIRECTORY))))
            manifest_add_copy(&scan->differences,
                              &(struct file_entry){TYPE_NONE, .path = entry->path, .target = ""});
    }
}

int copy_scan(struct copy *self, struct copy_scan *scan, struct error *err)
{
    CLEANUP_FREE struct copy_walk *walk = xcalloc(1, sizeof *walk);
    const char *start = scan->is_for_home ? self->directory : "";
    struct stat status = {0};

    *walk = (struct copy_walk){.copy = self, .scan = scan, .err = err};
    snprintf(walk->path, sizeof walk->path, "%s", start);
    fstat(self->cursor.root_fd, &status);
    walk->device = status.st_dev;
    cursor_leave(&self->cursor);
    for (int i = 0; i < self->index.count; i++)
        self->states[i].is_seen = false;
    if (walk_folder(walk, self->cursor.root_fd, *start ? start : ".") < 0)
        return -1;
    if (!scan->skips_directory)
        add_deletions(self, scan);
    return 0;
}
