#include "ship/mirror/home.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

enum {
    MOST_NUMBERS = 1000000
};

static char *make_fresh(const char *parent)
{
    char stamp[32];
    struct tm parts;

    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &parts));
    for (int attempt = 0;; attempt++) {
        char *path =
            xasprintf("%s/muster-results-%s%s%.0d", parent, stamp, attempt ? "." : "", attempt);

        if (mkdir(path, ACCESSPERMS) == 0)
            return path;
        free(path);
        if (errno != EEXIST)
            return NULL;
    }
}

int home_open(struct home *self, struct error *err)
{
    if (self->to.root)
        return 0;
    char *fresh = self->kind == HOME_FRESH ? make_fresh(self->directory) : NULL;

    if (self->kind == HOME_FRESH && fresh == NULL)
        return fail(err, "cannot make a directory in %s: %m", self->directory);
    if (fresh) {
        free(self->directory);
        self->directory = fresh;
    }
    if (self->kind == HOME_PER_HOST && path_make_folders(self->directory, ACCESSPERMS) < 0)
        return fail(err, "cannot make %s: %m", self->directory);
    if (cursor_open(&self->from, self->directory, err) == 0 &&
        cursor_open(&self->to, self->directory, err) == 0)
        return 0;
    cursor_close(&self->from);
    cursor_close(&self->to);
    return -1;
}

void home_free_aside(void *value)
{
    CLEANUP_FREE struct aside *aside = value;

    if (aside == NULL)
        return;
    free(aside->path);
    free(aside->place);
    free(aside->version.target);
    free(aside->base.target);
}

void home_clear(struct home *self)
{
    if (self->to.root)
        home_remove(self, RECORDS_FOLDER, true);
    for (int i = 0; self->to.root && self->kind == HOME_FRESH && i < self->hosts.count; i++)
        home_remove(self, self->hosts.items[i], true);
    if (self->to.root && self->kind == HOME_FRESH)
        rmdir(self->directory);
    cursor_close(&self->from);
    cursor_close(&self->to);
    table_clear(&self->arrivals_by_path, free);
    table_clear(&self->asides, home_free_aside);
    ignore_clear(&self->rules);
    strv_clear(&self->hosts);
    strv_clear(&self->replaced_unseen);
    free(self->arrivals);
    free(self->directory);
    free(self->run);
    free(self->in_place_host);
    *self = (struct home){0};
}

const char *home_host_name(struct home *self, const char *host)
{
    for (int i = 0; i < self->hosts.count; i++)
        if (strcmp(self->hosts.items[i], host) == 0)
            return self->hosts.items[i];
    strv_add(&self->hosts, host);
    return self->hosts.items[self->hosts.count - 1];
}

static struct digest hash_file(int folder, const char *name, long long size)
{
    int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct digest hash = digest_of_file(fd, size);

    if (fd >= 0)
        close(fd);
    return hash;
}

static struct digest content_hash(const struct file_entry *entry)
{
    return entry->type == TYPE_LINK ? digest_of(entry->target, strlen(entry->target)) : entry->hash;
}

void home_look(struct home *self, const char *path, long long size, long long other_size,
               struct found_file *found)
{
    struct file_entry *entry = &found->entry;
    int folder = cursor_find(&self->to, path);
    struct arrival *arrival = table_get(&self->arrivals_by_path, path);
    struct stat status;

    found->is_blocked = folder < 0 && errno != ENOENT;
    found->arrival = NULL;
    found->target[0] = '\0';
    *entry = (struct file_entry){TYPE_NONE, .path = (char *)path, .target = found->target};
    if (folder < 0 || fstatat(folder, basename(path), &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    found->entry = entry_from_status(path, found->target, &status);
    ssize_t length = S_ISLNK(status.st_mode) ? readlinkat(folder, basename(path), found->target,
                                                          sizeof found->target - 1)
                                             : 0;

    found->target[length > 0 ? length : 0] = '\0';
    if (arrival && (arrival->is_gone || arrival->stamp.size != status.st_size))
        arrival = NULL;
    if (S_ISREG(status.st_mode) && arrival && file_stamp_equals(arrival->stamp, entry->stamp))
        entry->hash = arrival->hash;
    else if (S_ISREG(status.st_mode) &&
             (arrival || entry->size == size || entry->size == other_size))
        entry->hash = hash_file(folder, basename(path), entry->size);
    if (arrival && strcmp(arrival->hash.text, content_hash(entry).text) == 0)
        found->arrival = arrival;
}

void home_note_arrival(struct home *self, const char *host, const char *path,
                       const struct file_entry *entry, bool is_original)
{
    struct arrival *arrival = table_get(&self->arrivals_by_path, path);
    int folder = cursor_find(&self->to, path);
    struct stat status;

    if (arrival == NULL && entry->type == TYPE_NONE)
        return;
    if (arrival == NULL) {
        arrival = xmalloc(sizeof *arrival + strlen(path) + 1);
        memcpy(arrival->path, path, strlen(path) + 1);
        table_put(&self->arrivals_by_path, path, arrival);
        *APPEND(self->arrivals, self->arrival_count) = arrival;
    }
    arrival->host = host;
    arrival->hash = content_hash(entry);
    arrival->is_original = is_original;
    arrival->is_gone = entry->type == TYPE_NONE || folder < 0 ||
                       fstatat(folder, basename(path), &status, AT_SYMLINK_NOFOLLOW) < 0;
    arrival->stamp = arrival->is_gone ? (struct file_stamp){0} : file_stamp(&status);
    if (entry->type == TYPE_FILE && arrival->stamp.size != entry->size) /* someone was quicker */
        arrival->stamp = (struct file_stamp){.size = entry->size};
}

int home_make_way(struct home *self, const char *path)
{
    const char *name = starts_with(path, RECORDS_FOLDER "/") ? strchr(path, '/') + 1 : NULL;

    if (name && starts_with(name, self->run) && strchr(name, '/')) {
        CLEANUP_FREE char *top = xstrndup(path, (size_t)(strchr(name, '/') - path));
        int records = cursor_make(&self->to, top);

        if (records < 0 || (mkdirat(records, basename(top), S_IRWXU) < 0 && errno != EEXIST))
            return -1;
    }
    return cursor_make(&self->to, path);
}

int home_move(struct home *self, const char *from, const char *to)
{
    int source = cursor_make(&self->from, from), target = home_make_way(self, to);

    return source < 0 || target < 0 ? -1 : renameat(source, basename(from), target, basename(to));
}

int home_link(struct home *self, const char *from, const char *to)
{
    int source = cursor_find(&self->from, from), target = home_make_way(self, to);

    return source < 0 || target < 0 ? -1 : linkat(source, basename(from), target, basename(to), 0);
}

int home_remove(struct home *self, const char *path, bool is_directory)
{
    if (is_directory)
        cursor_leave(&self->from);
    int folder = cursor_find(&self->to, path) < 0 ? -1 : cursor_make(&self->to, path);

    return folder < 0 ? -1 : unlinkat(folder, basename(path), is_directory ? AT_REMOVEDIR : 0);
}

void home_remove_with_folders(struct home *self, const char *path)
{
    CLEANUP_FREE char *folder = xstrdup(path);

    home_remove(self, path, false);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (home_remove(self, folder, true) < 0)
            return;
    }
}

/* A record that is in the way, as when a file has become a directory, makes a second folder. */
static char *place_to_keep(struct home *self, const char *path)
{
    int name_size = (int)(basename(path) - path) + NAME_MAX - 12;

    for (int number = self->kind != HOME_MERGED;; number++) {
        char *name = self->kind == HOME_MERGED ? xasprintf(RECORDS_FOLDER "/%s%s%.0d/%s", self->run,
                                                           number ? "." : "", number, path)
                                               : xasprintf("%.*s.%d", name_size, path, number);
        int folder = cursor_find(&self->to, name);
        bool is_taken = folder < 0 ? errno == ENOTDIR || errno == ELOOP
                                   : fstatat(folder, basename(name), &(struct stat){0},
                                             AT_SYMLINK_NOFOLLOW) == 0;

        if (!is_taken || number == MOST_NUMBERS)
            return name;
        free(name);
    }
}

/* By a link where there can be one, so that the path is never without a file. */
int home_preserve(struct home *self, const struct found_file *found)
{
    const char *path = found->entry.path;

    if (found->entry.type == TYPE_NONE || (found->arrival && !found->arrival->is_original))
        return 0;
    CLEANUP_FREE char *name = place_to_keep(self, path);

    self->preserved++;
    self->numbered += self->kind != HOME_MERGED;
    if (found->entry.type != TYPE_DIRECTORY && home_link(self, path, name) == 0)
        return 0;
    return home_move(self, path, name);
}
