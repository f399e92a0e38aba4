#include "ship/archive/manifest.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/path.h"

enum {
    LONGEST_ENTRY = 3 * PATH_MAX,
    MOST_FLAGS = 9999,
    BLOCK_BYTES = 4096
};

struct file_stamp file_stamp(const struct stat *status)
{
    return (struct file_stamp){status->st_ino, status->st_size, status->st_mtim, status->st_ctim};
}

static bool is_same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

bool file_stamp_matches(struct file_stamp one, struct file_stamp other)
{
    return one.inode == other.inode && one.size == other.size &&
           is_same_time(one.mtime, other.mtime);
}

bool file_stamp_equals(struct file_stamp one, struct file_stamp other)
{
    return file_stamp_matches(one, other) && is_same_time(one.ctime, other.ctime);
}

struct file_entry entry_from_status(const char *path, const char *target, const struct stat *status)
{
    bool is_file = S_ISREG(status->st_mode);
    bool has_holes = is_file && status->st_blocks * S_BLKSIZE < status->st_size - BLOCK_BYTES;

    return (struct file_entry){
        .type = S_ISLNK(status->st_mode)   ? TYPE_LINK
                : S_ISDIR(status->st_mode) ? TYPE_DIRECTORY
                                           : TYPE_FILE,
        .mode = status->st_mode & ACCESSPERMS,
        .flags = has_holes ? FILE_IS_SPARSE : 0,
        .size = is_file ? status->st_size : 0,
        .mtime = status->st_mtime,
        .mtime_nsec = (int)status->st_mtim.tv_nsec,
        .path = (char *)path,
        .target = (char *)target,
        .stamp = file_stamp(status),
    };
}

struct file_entry *manifest_find(const struct manifest *manifest, const char *path)
{
    uintptr_t place = (uintptr_t)table_get(&manifest->places, path);

    return place ? &manifest->entries[place - 1] : NULL;
}

struct file_entry *manifest_add_copy(struct manifest *manifest, const struct file_entry *entry)
{
    struct file_entry *own = manifest_find(manifest, entry->path);

    if (own)
        return own;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): an allocation for each would cost megabytes */
    table_put(&manifest->places, entry->path, (void *)((uintptr_t)manifest->count + 1));
    own = APPEND(manifest->entries, manifest->count);
    *own = *entry;
    own->path = xstrdup(entry->path);
    own->target = xstrdup(entry->target);
    own->source = xstrdup(entry->source);
    manifest->bytes += entry->size;
    return own;
}

struct file_entry *manifest_add(struct manifest *manifest, const char *path, const char *source,
                                const struct stat *status)
{
    char target[PATH_MAX];
    ssize_t size = S_ISLNK(status->st_mode) ? readlink(source, target, sizeof target - 1) : 0;

    target[MAX(size, 0)] = '\0';
    struct file_entry entry = entry_from_status(path, target, status);

    entry.source = (char *)source;
    return manifest_add_copy(manifest, &entry);
}

void manifest_clear(struct manifest *manifest)
{
    for (int i = 0; i < manifest->count; i++) {
        free(manifest->entries[i].path);
        free(manifest->entries[i].target);
        free(manifest->entries[i].source);
    }
    free(manifest->entries);
    table_clear(&manifest->places, NULL);
    *manifest = (struct manifest){0};
}

static int add_member(struct manifest *manifest, const char *path, const char *source,
                      manifest_filter *filter, void *owner, struct error *err)
{
    struct stat status;

    if (lstat(source, &status) < 0)
        return errno == ENOENT ? 0 : fail(err, "cannot read %s: %m", source);
    if (!(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode)) ||
        (filter && !filter(owner, source, &status)))
        return 0;
    if (S_ISDIR(status.st_mode) &&
        manifest_add_contents(manifest, path, source, filter, owner, err) < 0)
        return -1;
    manifest_add(manifest, path, source, &status);
    return 0;
}

static int compare_names(const struct dirent **one, const struct dirent **other)
{
    return strcmp((*one)->d_name, (*other)->d_name);
}

int manifest_add_contents(struct manifest *manifest, const char *path, const char *source,
                          manifest_filter *filter, void *owner, struct error *err)
{
    struct dirent **members;
    int count = scandir(source, &members, NULL, compare_names), result = 0;

    if (count < 0)
        return fail(err, "cannot read %s: %m", source);
    for (int i = 0; i < count; i++) {
        const char *name = members[i]->d_name;
        CLEANUP_FREE char *inner = xasprintf("%s%s%s", path, *path ? "/" : "", name),
                          *from = path_from(source, name);

        if (result == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            result = add_member(manifest, inner, from, filter, owner, err);
        free(members[i]);
    }
    free(members);
    return result;
}

void entry_encode(FILE *out, const struct file_entry *entry)
{
    fprintf(out, "%c %o %u %lld %lld", entry->type, entry->mode, entry->flags, entry->size,
            entry->mtime);
    if (entry->mtime_nsec)
        fprintf(out, ".%09d", entry->mtime_nsec);
    fprintf(out, " %s%c%s%c%s%c", entry->hash.text, 0, entry->path, 0, entry->target, 0);
}

long entry_decode(struct bytes bytes, struct file_entry *entry)
{
    char *fields[4] = {(char *)bytes.start};

    for (int i = 1; i < COUNT_OF(fields); i++) {
        char *end = memchr(fields[i - 1], '\0', bytes.size - (size_t)(fields[i - 1] - bytes.start));

        if (end == NULL)
            return bytes.size < LONGEST_ENTRY ? 0 : -1;
        fields[i] = end + 1;
    }
    *entry = (struct file_entry){.path = fields[1], .target = fields[2]};
    int used = 0;

    if (sscanf(fields[0], "%c %4o %4u %15lld %15lld%n.%9d%n", &entry->type, &entry->mode,
               &entry->flags, &entry->size, &entry->mtime, &used, &entry->mtime_nsec, &used) < 5)
        return -1;
    const char *hash = fields[0] + used + strspn(fields[0] + used, " ");

    memcpy(entry->hash.text, hash,
           MIN(strspn(hash, "0123456789abcdef"), sizeof entry->hash.text - 1));
    if (fields[3] - bytes.start > LONGEST_ENTRY || entry->flags > MOST_FLAGS ||
        !strchr("fdl-", entry->type) || entry->size < 0 || entry->mtime_nsec < 0 ||
        (entry->type != TYPE_FILE && (entry->size || entry->hash.text[0])))
        return -1;
    entry->mode &= ACCESSPERMS;
    return fields[3] - bytes.start;
}

bool entry_take(struct bytes *bytes, struct file_entry *entry)
{
    long size = entry_decode(*bytes, entry);

    if (size > 0)
        *bytes = (struct bytes){bytes->start + size, bytes->size - (size_t)size};
    return size > 0;
}

struct bytes manifest_encode(const struct manifest *manifest)
{
    struct text text;

    text_open(&text);
    for (int i = 0; i < manifest->count; i++)
        entry_encode(text.file, &manifest->entries[i]);
    text_close(&text);
    return (struct bytes){text.bytes, text.size};
}

int manifest_decode(struct manifest *manifest, struct bytes bytes, struct error *err)
{
    while (bytes.size) {
        struct file_entry entry;

        if (!entry_take(&bytes, &entry) || entry.type == TYPE_NONE ||
            entry.size > LLONG_MAX / 2 - manifest->bytes)
            return fail(err, "the list of files is damaged");
        manifest_add_copy(manifest, &entry);
    }
    return 0;
}

static int refuse_change(const struct file_entry *entry, struct error *err)
{
    return fail(err, "%s changed while it was being sent; try again", entry->source);
}

int entry_open(const struct file_entry *entry, struct error *err)
{
    int fd = entry->copy_fd ? fcntl(entry->copy_fd, F_DUPFD_CLOEXEC, 0)
                            : open(entry->source, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return fd < 0 ? fail(err, "cannot read %s: %m", entry->source) : fd;
}

long entry_read(const struct file_entry *entry, int fd, long long offset, char *bytes, size_t size,
                struct error *err)
{
    ssize_t got = pread(fd, bytes, (size_t)MIN((long long)size, entry->size - offset),
                        entry->copy_offset + offset);

    if (got <= 0)
        return got < 0 ? fail(err, "cannot read %s: %m", entry->source) : refuse_change(entry, err);
    if (entry->rpath_offset && entry->rpath_offset >= offset && entry->rpath_offset < offset + got)
        bytes[entry->rpath_offset - offset] = DT_RUNPATH;
    return got;
}

bool entry_has_changed(const struct file_entry *entry)
{
    struct stat status;

    return entry->type == TYPE_FILE && (stat(entry->source, &status) < 0 ||
                                        !file_stamp_matches(entry->stamp, file_stamp(&status)));
}

int entry_close(const struct file_entry *entry, int fd, struct error *err)
{
    struct stat status = {0};

    fstat(fd, &status);
    close(fd);
    if (entry->copy_fd || (entry->flags & FILE_MAY_CHANGE) ||
        file_stamp_matches(entry->stamp, file_stamp(&status)))
        return 0;
    return refuse_change(entry, err);
}
