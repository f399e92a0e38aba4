#include "ship/archive/cursor.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/strv.h"

enum {
    FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC
};

int cursor_open(struct cursor *cursor, const char *root, struct error *err)
{
    *cursor = (struct cursor){.root = xstrdup(root), .root_fd = open(root, FOLDER_FLAGS)};
    return cursor->root_fd < 0 ? fail(err, "cannot open %s: %m", root) : 0;
}

void cursor_close(struct cursor *cursor)
{
    cursor_leave(cursor);
    if (cursor->root && cursor->root_fd >= 0)
        close(cursor->root_fd);
    free(cursor->root);
    cursor->root = NULL;
}

/* Returns the mode to restore, or 0. The root's own mode is the user's business. */
static unsigned lend_write_permission(int folder, bool is_root)
{
    struct stat status;

    if (is_root || fstat(folder, &status) < 0 || (status.st_mode & S_IWUSR))
        return 0;
    return fchmod(folder, status.st_mode | S_IWUSR) == 0 ? status.st_mode : 0;
}

static void close_folder(int folder, unsigned old_mode)
{
    int error = errno;

    if (old_mode)
        fchmod(folder, old_mode);
    close(folder);
    errno = error;
}

void cursor_leave(struct cursor *cursor)
{
    if (cursor->folder)
        close_folder(cursor->folder_fd, cursor->old_mode);
    free(cursor->folder);
    cursor->folder = NULL;
    cursor->is_writable = false;
    cursor->old_mode = 0;
}

bool cursor_accepts(const char *path)
{
    for (const char *at = path;; at += strcspn(at, "/") + 1) {
        size_t size = strcspn(at, "/");

        if (size > NAME_MAX || (size <= 2 && strspn(at, ".") >= size))
            return false;
        if (at[size] == '\0')
            return true;
    }
}

/* Closes `parent`. */
static int step_into(int parent, const char *name, bool makes, bool is_root)
{
    int fd = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW);
    unsigned old_mode = 0;

    if (fd < 0 && errno == ENOENT && makes) {
        old_mode = lend_write_permission(parent, is_root);
        if (mkdirat(parent, name, ACCESSPERMS) == 0 || errno == EEXIST)
            fd = openat(parent, name, FOLDER_FLAGS | O_NOFOLLOW);
    }
    close_folder(parent, old_mode);
    return fd;
}

static int enter(struct cursor *cursor, const char *path, bool makes)
{
    const char *slash = strrchr(path, '/');
    size_t size = slash ? (size_t)(slash - path) : 0;

    if (!cursor_accepts(path)) {
        errno = EINVAL;
        return -1;
    }
    if (cursor->folder && strlen(cursor->folder) == size && starts_with(path, cursor->folder))
        return cursor->folder_fd;
    cursor_leave(cursor);
    CLEANUP_FREE char *names = xstrndup(path, size);
    int fd = fcntl(cursor->root_fd, F_DUPFD_CLOEXEC, 0);

    for (char *rest = size ? names : NULL, *name; fd >= 0 && (name = strsep(&rest, "/"));)
        fd = step_into(fd, name, makes, name == names);
    cursor->folder = fd < 0 ? NULL : xstrndup(path, size);
    return cursor->folder_fd = fd;
}

int cursor_find(struct cursor *cursor, const char *path)
{
    return enter(cursor, path, false);
}

int cursor_make(struct cursor *cursor, const char *path)
{
    int fd = enter(cursor, path, true);

    if (fd >= 0 && !cursor->is_writable) {
        cursor->old_mode = lend_write_permission(fd, cursor->folder[0] == '\0');
        cursor->is_writable = true;
    }
    return fd;
}

int cursor_open_file(struct cursor *cursor, const char *path, int flags)
{
    int folder = cursor_find(cursor, path);

    return folder < 0 ? -1
                      : openat(folder, basename(path), flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}
