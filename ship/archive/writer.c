#include "ship/archive/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"

#define PARTIAL_NAME ".muster-partial"

enum {
    BLOCK_BYTES = 4096,
    COPY_BYTES = 256 << 10
};

int writer_open(struct writer *writer, const char *root, struct error *err)
{
    *writer = (struct writer){.fd = -1};
    return cursor_open(&writer->cursor, root, err);
}

void writer_discard(struct writer *writer)
{
    if (writer->fd >= 0)
        close(writer->fd);
    if (writer->name)
        unlinkat(writer->cursor.folder_fd, writer->name, 0);
    free(writer->name);
    writer->name = NULL;
    writer->fd = -1;
}

void writer_close(struct writer *writer)
{
    writer_discard(writer);
    cursor_close(&writer->cursor);
}

static int refuse(const struct writer *writer, const struct file_entry *entry, struct error *err)
{
    if (!cursor_accepts(entry->path))
        return fail(err, "a file may not be named '%.300s'", entry->path);
    return fail(err, "cannot write %s/%s: %m", writer->cursor.root, entry->path);
}

unsigned entry_disk_mode(const struct file_entry *entry)
{
    return entry->mode | S_IRUSR | (entry->type == TYPE_DIRECTORY ? S_IXUSR : 0);
}

static void set_own_metadata(const struct file_entry *entry, int fd)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {entry->mtime, entry->mtime_nsec}};

    fchmod(fd, entry_disk_mode(entry));
    if (entry->mtime || entry->type == TYPE_FILE)
        futimens(fd, times);
}

void entry_set_metadata(const struct file_entry *entry, int folder)
{
    int fd = openat(folder, basename(entry->path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return;
    set_own_metadata(entry, fd);
    close(fd);
}

static int create_file(struct writer *writer, int folder, const char *name)
{
    writer->fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    writer->offset = 0;
    if (writer->fd >= 0)
        writer->name = xstrdup(name);
    return writer->fd;
}

static int create(struct writer *writer, int folder, const struct file_entry *entry)
{
    const char *name = basename(entry->path);

    if (entry->type == TYPE_LINK)
        return symlinkat(entry->target, folder, name);
    if (entry->type == TYPE_DIRECTORY) {
        if (mkdirat(folder, name, ACCESSPERMS) < 0 && errno != EEXIST)
            return -1;
        entry_set_metadata(entry, folder);
        return 0;
    }
    if (create_file(writer, folder, name) >= 0 || errno != EEXIST || !writer->replaces)
        return writer->fd;
    unlinkat(folder, PARTIAL_NAME, 0);
    return create_file(writer, folder, PARTIAL_NAME);
}

int writer_begin(struct writer *writer, const struct file_entry *entry, struct error *err)
{
    int folder = cursor_make(&writer->cursor, entry->path);

    return folder < 0 || create(writer, folder, entry) < 0 ? refuse(writer, entry, err) : 0;
}

static bool is_zero(const char *bytes, size_t size)
{
    return bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* In a sparse file, a block of zeros stays a hole. */
static int write_content(const struct file_entry *entry, int fd, long long offset,
                         struct bytes content)
{
    bool is_sparse = entry->flags & FILE_IS_SPARSE;

    while (content.size) {
        size_t size = is_sparse ? MIN(content.size, BLOCK_BYTES - (size_t)offset % BLOCK_BYTES)
                                : content.size;
        ssize_t done = is_sparse && is_zero(content.start, size)
                           ? (ssize_t)size
                           : pwrite(fd, content.start, size, offset);

        if (done < 0)
            return -1;
        content = (struct bytes){content.start + done, content.size - (size_t)done};
        offset += done;
    }
    return 0;
}

static int finish_content(const struct file_entry *entry, int fd)
{
    if ((entry->flags & FILE_IS_SPARSE) && ftruncate(fd, entry->size) < 0)
        return -1;
    set_own_metadata(entry, fd);
    return 0;
}

int entry_fill(const struct file_entry *entry, int fd, long long offset, int from)
{
    CLEANUP_FREE char *bytes = xmalloc(COPY_BYTES);

    for (ssize_t got; (got = read(from, bytes, COPY_BYTES)) != 0; offset += got)
        if (got < 0 || write_content(entry, fd, offset, (struct bytes){bytes, (size_t)got}) < 0)
            return -1;
    return finish_content(entry, fd);
}

int writer_add(struct writer *writer, const struct file_entry *entry, struct bytes content,
               struct error *err)
{
    long long offset = writer->offset;

    writer->offset += (long long)content.size;
    return write_content(entry, writer->fd, offset, content) < 0 ? refuse(writer, entry, err) : 0;
}

int writer_end(struct writer *writer, const struct file_entry *entry, struct error *err)
{
    int fd = writer->fd, folder = writer->cursor.folder_fd;
    const char *name = basename(entry->path);

    if (fd < 0)
        return 0;
    if (finish_content(entry, fd) < 0)
        return refuse(writer, entry, err);
    writer->fd = -1;
    if (close(fd) < 0 ||
        (strcmp(writer->name, name) != 0 && renameat(folder, writer->name, folder, name) < 0))
        return refuse(writer, entry, err);
    free(writer->name);
    writer->name = NULL;
    return 0;
}

int writer_link(struct writer *writer, const struct file_entry *entry, const char *existing,
                struct error *err)
{
    int folder = cursor_make(&writer->cursor, entry->path);

    return folder < 0 || linkat(AT_FDCWD, existing, folder, basename(entry->path), 0) < 0
               ? refuse(writer, entry, err)
               : 0;
}
