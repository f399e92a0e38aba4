#include "ship/scan/hashes.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

enum {
    READ_BYTES = 256 << 10,
    BYTES_LIKE_AN_OPEN = 8 << 10, /* so many take as long to hash */
    BYTES_LIKE_A_LINE = 100,
    SECONDS_TO_SETTLE = 2, /* until then a file could change again and keep its stamp */
    SECONDS_TO_KEEP = 30 * 24 * 3600,
};

struct stamp_text {
    char text[100];
};

/* The sign is "+" for a file that names a place. */
static struct stamp_text stamp_text(struct file_stamp stamp, const char *sign)
{
    struct stamp_text key;

    snprintf(key.text, sizeof key.text, "%llx.%llx.%llx.%x.%llx.%x%s", stamp.inode,
             (unsigned long long)stamp.size, (unsigned long long)stamp.mtime.tv_sec,
             (unsigned)stamp.mtime.tv_nsec, (unsigned long long)stamp.ctime.tv_sec,
             (unsigned)stamp.ctime.tv_nsec, sign);
    return key;
}

/* A virtual environment's settings, and the first line of its scripts, name its interpreter. */
static bool names_any(const struct file_entry *entry, const struct strv *places)
{
    size_t size;
    char *bytes = file_map(entry->source, &size);
    const char *end =
        bytes && size > 2 && starts_with(bytes, "#!") ? memchr(bytes, '\n', size) : NULL;
    bool does =
        strcmp(basename(entry->path), "pyvenv.cfg") == 0 ||
        (end && (entry->mode & S_IXUSR) && memmem(bytes, (size_t)(end - bytes), "/python", 7));

    for (int i = 0; bytes && !does && i < places->count; i++)
        does = memmem(bytes, size, places->items[i], strlen(places->items[i]));
    if (bytes)
        munmap(bytes, size);
    return does;
}

static int hash_content(struct file_entry *entry, struct error *err)
{
    int fd = entry_open(entry, err);

    if (fd < 0)
        return -1;
    struct digester *digester = digester_begin();
    CLEANUP_FREE char *bytes = xmalloc(READ_BYTES);
    long got = 0;

    for (long long at = 0;
         at < entry->size && (got = entry_read(entry, fd, at, bytes, READ_BYTES, err)) > 0;
         at += got)
        digester_add(digester, bytes, (size_t)got);
    struct digest hash = digester_end(digester);

    if (entry_close(entry, fd, err) < 0 || got < 0)
        return -1;
    entry->hash = hash;
    return 0;
}

/* NULL if there is no place for one. The caller frees it. */
static char *find_index_folder(void)
{
    CLEANUP(strv_clear) struct strv places = {0};
    char *folder = NULL;

    places_for_cache(&places);
    if (path_make_private(places.items[0], true) == 0)
        folder = xasprintf("%s/" CACHE_VERSION "/hashes", places.items[0]);
    return folder;
}

/* The lines of an index, sorted. */
struct hash_index {
    char *text, **lines;
    int count;
};

static int compare_stamps(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

static void read_index(const char *path, struct hash_index *known)
{
    struct stat status;

    known->text = stat(path, &status) == 0 ? file_read(path, (size_t)status.st_size, NULL) : NULL;
    for (char *rest = known->text, *hash; (hash = strsep(&rest, "\n"));) {
        char *stamp = strsep(&hash, " ");

        if (hash && strlen(hash) == sizeof(struct digest) - 1 &&
            !hash[strspn(hash, "0123456789abcdef")])
            *APPEND(known->lines, known->count) = stamp;
    }
    if (known->count)
        qsort(known->lines, (size_t)known->count, sizeof *known->lines, compare_stamps);
}

static bool look_up(const struct hash_index *known, struct file_entry *entry, const char *sign)
{
    struct stamp_text key = stamp_text(entry->stamp, sign);
    char **line = known->count ? bsearch(&(char *){key.text}, known->lines, (size_t)known->count,
                                         sizeof *known->lines, compare_stamps)
                               : NULL;

    if (line)
        memcpy(entry->hash.text, strchr(*line, '\0') + 1, sizeof entry->hash.text);
    return line != NULL;
}

static void remove_old_indexes(const char *folder)
{
    DIR *indexes = opendir(folder);
    struct stat status;

    for (struct dirent *index; indexes && (index = readdir(indexes));)
        if (fstatat(dirfd(indexes), index->d_name, &status, 0) == 0 &&
            status.st_mtime < time(NULL) - SECONDS_TO_KEEP)
            unlinkat(dirfd(indexes), index->d_name, 0);
    if (indexes)
        closedir(indexes);
}

/* It only saves time, so a failure is none of the user's concern. */
static void write_index(const char *folder, const char *path, const struct manifest *manifest,
                        time_t began)
{
    CLEANUP_FREE char *draft = xasprintf("%s.XXXXXX", path);
    int fd = path_make_private(folder, true) == 0 ? mkostemp(draft, O_CLOEXEC) : -1;
    FILE *file = fd < 0 ? NULL : must_have(fdopen(fd, "w"));

    for (const struct file_entry *at = manifest->entries;
         file && at < manifest->entries + manifest->count; at++)
        if (at->hash.text[0] && !(at->flags & FILE_IS_SHIPPED) &&
            at->stamp.ctime.tv_sec < began - SECONDS_TO_SETTLE)
            fprintf(file, "%s %s\n",
                    stamp_text(at->stamp, at->flags & FILE_NAMES_PLACES ? "+" : "").text,
                    at->hash.text);
    if (file && (fclose(file) != 0 || rename(draft, path) < 0))
        unlink(draft);
    remove_old_indexes(folder);
}

int hashes_fill_in(struct manifest *manifest, const char *subject, const struct strv *places,
                   struct error *err)
{
    CLEANUP_FREE char *folder = find_index_folder();
    CLEANUP_FREE char *path =
        folder ? xasprintf("%s/%.32s", folder, digest_of(subject, strlen(subject)).text) : NULL;
    time_t began = time(NULL);
    struct hash_index known = {0};
    long long fresh = 0;
    int result = 0;

    if (path)
        read_index(path, &known);
    for (struct file_entry *at = manifest->entries;
         result == 0 && at < manifest->entries + manifest->count; at++) {
        if (at->type != TYPE_FILE || at->hash.text[0])
            continue;
        if ((at->flags & FILE_NAMES_PLACES) && look_up(&known, at, "+"))
            continue;
        bool is_known = look_up(&known, at, "");

        if (is_known || ((at->flags & FILE_NAMES_PLACES) && !names_any(at, places)))
            at->flags &= ~(unsigned)FILE_NAMES_PLACES;
        if (is_known)
            continue;
        if (hash_content(at, err) < 0 && !(at->flags & FILE_MAY_CHANGE))
            result = -1;
        fresh += at->size + BYTES_LIKE_AN_OPEN;
    }
    /* A long index costs more to write than a few small files do to read again. */
    if (path && fresh > (long long)known.count * BYTES_LIKE_A_LINE && result == 0)
        write_index(folder, path, manifest, began);
    free(known.lines);
    free(known.text);
    return result;
}
