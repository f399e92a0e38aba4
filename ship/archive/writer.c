#include "ship/archive/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/strv.h"

enum {
    FOLDER_FLAGS = O_RDONLY | O_DIRECTORY | O_CLOEXEC
};

int writer_open(struct writer *writer, const char *root, struct error *err)
{
    *writer = (struct writer){xstrdup(root), open(root, FOLDER_FLAGS), .folder_fd = -1, .fd = -1};
    return writer->root_fd < 0 ? fail(err, "cannot open %s: %m", root) : 0;
}

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

void writer_close(struct writer *writer)
{
    if (writer->fd >= 0)
        unlinkat(writer->folder_fd, writer->name, 0);
    close_if_open(writer->fd);
    close_if_open(writer->folder_fd);
    close_if_open(writer->root_fd);
    free(writer->folder);
    free(writer->root);
}

static int refuse(const struct writer *writer, struct error *err)
{
    const char *folder = writer->folder ? writer->folder : "";

    return fail(err, "cannot write %s/%s%s%s: %m", writer->root, folder, *folder ? "/" : "",
                writer->name);
}

static bool is_inside(const char *path)
{
    for (const char *at = path;; at += strcspn(at, "/") + 1) {
        size_t size = strcspn(at, "/");

        if (size > NAME_MAX || (size <= 2 && strspn(at, ".") >= size))
            return false;
        if (at[size] == '\0')
            return true;
    }
}

static void name_attempt(struct writer *writer, const char *name, int attempt)
{
    if (attempt == 0)
        snprintf(writer->name, sizeof writer->name, "%s", name);
    else
        snprintf(writer->name, sizeof writer->name, "%.240s.%d", name, attempt);
}

/* Closes `parent`. */
static int open_folder(struct writer *writer, int parent, const char *name)
{
    int fd = -1, attempt = 0;
    bool is_new;

    do {
        name_attempt(writer, name, attempt++);
        is_new = mkdirat(parent, writer->name, ACCESSPERMS) == 0;
        if (is_new || errno == EEXIST)
            fd = openat(parent, writer->name, FOLDER_FLAGS | O_NOFOLLOW);
    } while (fd < 0 && (errno == ENOTDIR || errno == ELOOP));
    writer->renamed += attempt > 1 && is_new;
    int error = errno;

    close(parent);
    errno = error;
    return fd;
}

/* Makes and enters the first `size` bytes of `path`. */
static int enter(struct writer *writer, const char *path, size_t size, struct error *err)
{
    struct strv names = {0};

    if (!is_inside(path))
        return fail(err, "a file may not be named '%.300s'", path);
    if (writer->folder_fd >= 0 && strlen(writer->folder) == size &&
        starts_with(path, writer->folder))
        return 0;
    close_if_open(writer->folder_fd);
    free(writer->folder);
    writer->folder = xstrndup(path, size);
    writer->folder_fd = fcntl(writer->root_fd, F_DUPFD_CLOEXEC, 0);
    strv_split(&names, writer->folder, "/");
    for (int i = 0; i < names.count && writer->folder_fd >= 0; i++)
        writer->folder_fd = open_folder(writer, writer->folder_fd, names.items[i]);
    writer->name[0] = '\0';
    int result = writer->folder_fd < 0 ? refuse(writer, err) : 0;

    strv_clear(&names);
    return result;
}

static int enter_parent(struct writer *writer, const char *path, struct error *err)
{
    const char *slash = strrchr(path, '/');

    return enter(writer, path, slash ? (size_t)(slash - path) : 0, err);
}

static int create(struct writer *writer, const struct file_entry *entry)
{
    if (entry->type == TYPE_LINK)
        return symlinkat(entry->target, writer->folder_fd, writer->name);
    writer->fd =
        openat(writer->folder_fd, writer->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return writer->fd;
}

int writer_begin(struct writer *writer, const struct file_entry *entry, struct error *err)
{
    if (entry->type == TYPE_DIRECTORY) {
        if (enter(writer, entry->path, strlen(entry->path), err) < 0)
            return -1;
        fchmod(writer->folder_fd, entry->mode | S_IRUSR | S_IXUSR);
        return 0;
    }
    if (enter_parent(writer, entry->path, err) < 0)
        return -1;
    for (int attempt = 0;; attempt++) {
        name_attempt(writer, basename(entry->path), attempt);
        if (create(writer, entry) >= 0) {
            writer->renamed += attempt > 0;
            return 0;
        }
        if (errno != EEXIST)
            return refuse(writer, err);
    }
}

int writer_add(struct writer *writer, struct bytes content, struct error *err)
{
    while (content.size) {
        ssize_t size = write(writer->fd, content.start, content.size);

        if (size < 0)
            return refuse(writer, err);
        content = (struct bytes){content.start + size, content.size - (size_t)size};
    }
    return 0;
}

int writer_end(struct writer *writer, const struct file_entry *entry, struct error *err)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = entry->mtime}};
    int fd = writer->fd;

    if (fd < 0)
        return 0;
    fchmod(fd, entry->mode | S_IRUSR);
    futimens(fd, times);
    writer->fd = -1;
    if (close(fd) == 0)
        return 0;
    refuse(writer, err);
    unlinkat(writer->folder_fd, writer->name, 0);
    return -1;
}

int writer_link(struct writer *writer, const struct file_entry *entry, const char *existing,
                struct error *err)
{
    if (enter_parent(writer, entry->path, err) < 0)
        return -1;
    name_attempt(writer, basename(entry->path), 0);
    return linkat(AT_FDCWD, existing, writer->folder_fd, writer->name, 0) < 0 ? refuse(writer, err)
                                                                              : 0;
}
