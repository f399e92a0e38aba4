#include "keeper/files/kept_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include "keeper/files/cache.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

#define LIST_NAME "list"

enum {
    LONG_LIST = 32 << 10,
    HEADING_DIGITS = 19,
    MOST_COPIES = 10000 /* of one directory */
};

static bool has_mark(const char *path, const char *name)
{
    CLEANUP_FREE char *mark = path_from(path, name);

    return access(mark, F_OK) == 0;
}

/* NULL removes it. Its text is worth less than the mark, so a full disk may leave that out. */
static int set_mark(const struct kept_copy *self, const char *name, const char *text)
{
    CLEANUP_FREE char *mark = path_from(self->path, name);

    if (text == NULL)
        return unlink(mark);
    int fd = open(mark, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

    if (fd < 0)
        return -1;
    dprintf(fd, "%s", text);
    close(fd);
    return 0;
}

static bool is_left_by(const char *path, const char *run)
{
    CLEANUP_FREE char *mark = path_from(path, BUSY_MARK), *text = file_read_start(mark, NAME_MAX);

    return strcmp(text, run) == 0;
}

/* Returns 1 with the lock held, 0 if another run has the copy, or -1 with errno. Where the file
 * system has no locks, only the maker of a copy uses it. */
static int try_to_take(struct kept_copy *self)
{
    CLEANUP_FREE char *index = path_from(self->path, "manifest");
    bool is_new = mkdir(self->path, S_IRWXU) == 0;
    struct stat locked, named;

    if (!is_new && errno != EEXIST)
        return -1;
    if ((self->lock = open(index, O_RDWR | O_CREAT | O_CLOEXEC, 0600)) < 0)
        return errno == ENOENT ? 0 : -1;
    bool is_locked = flock(self->lock, LOCK_EX | LOCK_NB) == 0 || (errno != EWOULDBLOCK && is_new);

    if (is_locked && fstat(self->lock, &locked) == 0 && stat(index, &named) == 0 &&
        locked.st_ino == named.st_ino && !has_mark(self->path, GIVEN_AWAY_MARK))
        return 1;
    close(self->lock);
    self->lock = -1;
    return 0;
}

int kept_copy_open(struct kept_copy *self, const struct directory_message *request,
                   const char *variant, const char *run, struct error *err)
{
    CLEANUP_FREE char *cache = cache_open_for_copies(request->run_dir, request->cache, err);
    int taken = 0;

    *self = (struct kept_copy){.cache = cache ? realpath(cache, NULL) : NULL,
                               .lock = -1,
                               .limit = (long long)request->limit_mib << 20};
    if (self->cache == NULL)
        return -1;
    for (int i = 0; taken == 0 && i < MOST_COPIES; i++) {
        free(self->path);
        self->path =
            xasprintf("%s/copies/%.16s%s.%d", self->cache, basename(request->key), variant, i);
        taken = try_to_take(self);
    }
    self->root = path_from(self->path, ROOT_NAME);
    self->was_cut_short = has_mark(self->path, BUSY_MARK);
    if (taken <= 0 || path_make_folders(self->root, S_IRWXU) < 0 ||
        set_mark(self, BUSY_MARK, run) < 0)
        return fail(err, "cannot write in %s: %m; name another place with --run-dir", self->cache);
    futimens(self->lock, NULL);
    return 0;
}

bool kept_copy_resume(struct kept_copy *self, const char *inner, const char *run)
{
    const char *root = strstr(inner, "/" ROOT_NAME);

    *self = (struct kept_copy){.lock = -1, .limit = LLONG_MAX, .was_cut_short = true};
    if (root == NULL || inner[0] != '/')
        return false;
    self->path = xstrndup(inner, (size_t)(root - inner));
    self->root = path_from(self->path, ROOT_NAME);
    CLEANUP_FREE char *copies = path_folder(self->path);

    self->cache = path_folder(copies);
    if (is_left_by(self->path, run) && try_to_take(self) > 0 && is_left_by(self->path, run))
        return true;
    kept_copy_close(self, false);
    return false;
}

void kept_copy_close(struct kept_copy *self, bool is_finished)
{
    if (self->cache && self->lock >= 0) {
        if (is_finished)
            set_mark(self, BUSY_MARK, NULL);
        close(self->lock);
        if (self->has_grown || cache_copy_bytes(self->path) > self->limit)
            cache_trim(self->cache, self->limit, 0);
    }
    free(self->cache);
    free(self->path);
    free(self->root);
    free(self->rescued);
    *self = (struct kept_copy){0};
}

static bool load_entry(struct copy *copy, struct bytes *rest)
{
    struct file_entry entry;
    long long numbers[6];

    if (!entry_take(rest, &entry) || !cursor_accepts(entry.path) ||
        !memchr(rest->start, '\0', rest->size))
        return false;
    char *end = (char *)rest->start;

    numbers[0] = (long long)strtoull(end, &end, 10);
    for (int i = 1; i < COUNT_OF(numbers); i++)
        numbers[i] = strtoll(end, &end, 10);
    if (*end)
        return false;
    entry.stamp = (struct file_stamp){(unsigned long long)numbers[0],
                                      numbers[1],
                                      {numbers[2], numbers[3]},
                                      {numbers[4], numbers[5]}};
    copy_record(copy, &entry)->is_saved = true;
    *rest = (struct bytes){end + 1, rest->size - (size_t)(end + 1 - rest->start)};
    return true;
}

/* What a damaged index lacks is only sent again. */
void kept_copy_load(struct kept_copy *self, struct copy *copy)
{
    CLEANUP_FREE char *path = path_from(self->path, "manifest");
    size_t size;
    char *bytes = file_map(path, &size), *end = bytes ? memchr(bytes, '\0', size) : NULL;

    if (end && starts_with(bytes, COPY_HEADING)) {
        struct bytes rest = {end + 1, size - (size_t)(end + 1 - bytes)};

        while (rest.size && load_entry(copy, &rest))
            self->stored++;
        if (rest.size || (size_t)(end - bytes) != strlen(COPY_HEADING) + HEADING_DIGITS)
            self->stored = 0;
    }
    if (bytes)
        munmap(bytes, size);
    copy->has_changed = false;
}

/* An entry that is unsure still says what home has. With no ctime, it never matches the disk. */
static void save_entry(FILE *out, const struct file_entry *entry, bool is_unsure)
{
    struct file_stamp stamp = entry->stamp;

    if (is_unsure)
        stamp.ctime = (struct timespec){0};
    entry_encode(out, entry);
    fprintf(out, "%llu %lld %ld %ld %ld %ld%c", stamp.inode, stamp.size, stamp.mtime.tv_sec,
            stamp.mtime.tv_nsec, stamp.ctime.tv_sec, stamp.ctime.tv_nsec, 0);
}

/* Changes are added at the end, until they make the file much longer than it need be. */
void kept_copy_save(struct kept_copy *self, struct copy *copy)
{
    int fd = copy->has_changed ? fcntl(self->lock, F_DUPFD_CLOEXEC, 0) : -1, present = 0;

    if (fd < 0)
        return;
    FILE *out = must_have(fdopen(fd, "w"));

    for (int i = 0; i < copy->index.count; i++)
        present += copy->index.entries[i].type != TYPE_NONE;
    bool is_anew =
        (self->stored == 0 || self->stored > present + present / 4) && ftruncate(fd, 0) == 0;

    self->stored = is_anew ? 0 : self->stored;
    rewind(out);
    fprintf(out, COPY_HEADING "%0*lld%c", HEADING_DIGITS, copy->index.bytes, 0);
    fseek(out, 0, SEEK_END);
    for (int i = 0; i < copy->index.count; i++) {
        const struct file_entry *entry = &copy->index.entries[i];
        struct path_state *state = &copy->states[i];
        bool is_known = entry->type != TYPE_NONE && !state->is_unsent;

        if (is_anew ? is_known : !state->is_saved) {
            save_entry(out,
                       is_known
                           ? entry
                           : &(struct file_entry){TYPE_NONE, .path = entry->path, .target = ""},
                       state->is_unsure);
            self->stored++;
        }
        state->is_saved = (is_known && !state->is_unsure) || entry->type == TYPE_NONE;
    }
    fclose(out);
    copy->has_changed = false;
    self->has_grown = true;
}

struct bytes kept_copy_read_list(const struct kept_copy *self)
{
    return self->path ? cache_read_list(self->path, LIST_NAME) : (struct bytes){0};
}

/* Any part of a list will do, so this cannot fail. */
void kept_copy_save_list(const struct kept_copy *self, struct bytes list)
{
    CLEANUP_FREE char *path = path_from(self->path, LIST_NAME);
    int fd = list.size < LONG_LIST ? -1 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    if (fd < 0)
        return;
    (void)!ftruncate(fd, write(fd, list.start, list.size));
    close(fd);
}

int kept_copy_rescue(struct kept_copy *self, struct copy *copy, const char *path)
{
    const char *inner = place_below(copy->directory, path);

    if (self->rescued == NULL) {
        CLEANUP_FREE char *folder = path_from(self->cache, "kept"),
                          *own = path_from(folder, "XXXXXX");

        if (path_make_folders(folder, S_IRWXU) < 0 || mkdtemp(own) == NULL)
            return -1;
        self->rescued = xstrdup(own);
        /* A descriptor from before the keeper's mount namespace counts as another file system. */
        cursor_close(&copy->cursor);
        if (cursor_open(&copy->cursor, self->root, &(struct error){0}) < 0)
            return -1;
    }
    CLEANUP_FREE char *place = path_from(self->rescued, inner ? inner : path),
                      *folder = path_folder(place);
    int from = cursor_make(&copy->cursor, path);

    if (from < 0 || path_make_folders(folder, ACCESSPERMS) < 0 ||
        renameat(from, basename(path), AT_FDCWD, place) < 0)
        return -1;
    if (self->rescued_count++ == 0)
        snprintf(self->first_rescued, sizeof self->first_rescued, "%s%s", inner ? "" : "/",
                 inner ? inner : path);
    return 0;
}

void kept_copy_give_away(struct kept_copy *self)
{
    set_mark(self, GIVEN_AWAY_MARK, "");
}

int kept_copy_make_room(const struct kept_copy *self, long long bytes, struct error *err)
{
    return cache_make_room(self->cache, self->limit, bytes, "--run-dir", err);
}
