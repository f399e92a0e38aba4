#include "ship/archive/manifest.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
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

static const long long LARGEST_NUMBER = 999999999999999;

char *loader_folder(const char *loader)
{
    return xasprintf(".loaders/%.16s", digest_of(loader, strlen(loader)).text);
}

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
        .mode = status->st_mode & (S_ISDIR(status->st_mode) ? DIRECTORY_MODES : ACCESSPERMS),
        .flags = has_holes ? FILE_IS_SPARSE : 0,
        .size = is_file ? status->st_size : 0,
        .mtime = status->st_mtime,
        .mtime_nsec = (int)status->st_mtim.tv_nsec,
        .path = (char *)path,
        .target = (char *)target,
        .stamp = file_stamp(status),
    };
}

static int *find_slot(const struct manifest *manifest, const char *path)
{
    size_t mask = manifest->slot_count - 1,
           at = (size_t)(hash_bytes(path, strlen(path)) >> 16) & mask;

    while (manifest->slots[at] &&
           strcmp(manifest->entries[manifest->slots[at] - 1].path, path) != 0)
        at = (at + 1) & mask;
    return &manifest->slots[at];
}

struct file_entry *manifest_find(const struct manifest *manifest, const char *path)
{
    int place = manifest->count ? *find_slot(manifest, path) : 0;

    return place ? &manifest->entries[place - 1] : NULL;
}

static void make_room_for_one(struct manifest *manifest)
{
    if (2 * (size_t)manifest->count < manifest->slot_count)
        return;
    free(manifest->slots);
    manifest->slot_count = MAX(4 * manifest->slot_count, 16);
    manifest->slots = xcalloc(manifest->slot_count, sizeof *manifest->slots);
    for (int i = 0; i < manifest->count; i++)
        *find_slot(manifest, manifest->entries[i].path) = i + 1;
}

struct file_entry *manifest_add_copy(struct manifest *manifest, const struct file_entry *entry)
{
    make_room_for_one(manifest);
    int *slot = find_slot(manifest, entry->path);

    if (*slot)
        return &manifest->entries[*slot - 1];
    struct file_entry *own = APPEND(manifest->entries, manifest->count);

    *slot = manifest->count;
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
    free(manifest->slots);
    *manifest = (struct manifest){0};
}

static int add_member(struct manifest *manifest, int folder, const char *path, const char *source,
                      manifest_filter *filter, void *owner, struct error *err)
{
    struct stat status;

    if (fstatat(folder, basename(source), &status, AT_SYMLINK_NOFOLLOW) < 0)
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
    int folder = open(source, O_RDONLY | O_DIRECTORY | O_CLOEXEC), result = 0;
    int count = folder < 0 ? -1 : scandirat(folder, ".", &members, NULL, compare_names);

    if (count < 0)
        result = fail(err, "cannot read %s: %m", source);
    for (int i = 0; i < count; i++) {
        const char *name = members[i]->d_name;
        CLEANUP_FREE char *inner = *path ? path_from(path, name) : xstrdup(name),
                          *from = path_from(source, name);

        if (result == 0 && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
            result = add_member(manifest, folder, inner, from, filter, owner, err);
        free(members[i]);
    }
    if (count >= 0)
        free(members);
    if (folder >= 0)
        close(folder);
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

/* Moves past `separator` and a number of at most `limit`. */
static bool read_number(char **text, char separator, int base, long long limit, long long *number)
{
    char *start = *text + 1;

    if (**text != separator)
        return false;
    *number = strtoll(start, text, base);
    return *text > start && *number <= limit && *number >= -limit;
}

static bool read_facts(char *text, struct file_entry *entry)
{
    long long mode, flags, nanoseconds = 0;

    entry->type = *text++;
    if (entry->type == '\0' || !read_number(&text, ' ', 8, ALLPERMS, &mode) ||
        !read_number(&text, ' ', 10, MOST_FLAGS, &flags) ||
        !read_number(&text, ' ', 10, LARGEST_NUMBER, &entry->size) ||
        !read_number(&text, ' ', 10, LARGEST_NUMBER, &entry->mtime) ||
        (*text == '.' && !read_number(&text, '.', 10, 999999999, &nanoseconds)))
        return false;
    entry->mode = (unsigned)mode;
    entry->flags = (unsigned)flags;
    entry->mtime_nsec = (int)nanoseconds;
    text += strspn(text, " ");
    memcpy(entry->hash.text, text,
           MIN(strspn(text, "0123456789abcdef"), sizeof entry->hash.text - 1));
    return flags >= 0 && entry->size >= 0 && nanoseconds >= 0;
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
    if (!read_facts(fields[0], entry) || fields[3] - bytes.start > LONGEST_ENTRY ||
        !strchr("fdl-", entry->type) ||
        (entry->type != TYPE_FILE && (entry->size || entry->hash.text[0])))
        return -1;
    entry->mode &= entry->type == TYPE_DIRECTORY ? DIRECTORY_MODES : ACCESSPERMS;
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
    bool may_differ =
        (entry->flags & FILE_MAY_CHANGE) && (!entry->hash.text[0] || status.st_size > entry->size);

    if (entry->copy_fd || may_differ || file_stamp_matches(entry->stamp, file_stamp(&status)))
        return 0;
    return refuse_change(entry, err);
}
