#include "ship/mirror/merge.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/writer.h"
#include "ship/mirror/listing.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/clock.h"
#include "util/path.h"

enum {
    MOST_SINGLE_SYNCS = 64 /* for more changes, one sync of the file system is quicker */
};

/* The order in which a generation's changes are applied. */
enum merge_step {
    STEP_DIRECTORIES,
    STEP_ADDITIONS,
    STEP_REPLACEMENTS,
    STEP_DELETIONS,
    STEP_DIRECTORY_DELETIONS,
    STEP_OVER_DIRECTORIES,
    STEP_COUNT
};

struct merge {
    struct home *home;
    const char *host, *folder;
    struct bytes list;
    struct listed_change {
        size_t offset; /* in the list; decoded changes would take much memory */
        enum merge_step step;
        bool is_original; /* as in struct arrival, for the source of a rename */
    } * changes;
    int count;
    struct table renamed; /* the sources of renames, whose content lives on */
};

/* A change, with the places at home that it concerns. */
struct placed_change {
    struct change change;
    char *path;
    char *content;     /* its staged bytes */
    char *staged;      /* where a renamed file or a link is put together */
    char *aside_place; /* for the host's version, if that cannot be at `path` */
    struct aside *aside;
};

int staging_take(struct staging *self, struct home *home, struct bytes piece, bool is_last,
                 struct error *err)
{
    if (self->unpacker == NULL) {
        if (home_open(home, err) < 0)
            return -1;
        self->folder =
            xasprintf(RECORDS_FOLDER "/%s" STAGING_STEM "%d", home->run, ++home->staging_count);
        CLEANUP_FREE char *list = path_from(self->folder, CHANGE_LIST_NAME),
                          *root = path_from(home->directory, self->folder);

        cursor_leave(&home->from);
        cursor_leave(&home->to);
        if (home_make_way(home, list) < 0)
            return fail(err, "cannot write in %s: %m", home->directory);
        if ((self->unpacker = unpacker_create(root, (struct unpacker_handler){0}, err)) == NULL)
            return -1;
        unpacker_take_only_files(self->unpacker);
        self->lock = path_lock_folder(root);
    }
    errno = 0;
    int result = unpacker_take(self->unpacker, piece, is_last, err);

    if (result < 0 && (errno == ENOSPC || errno == EDQUOT)) /* a staged file's name tells nothing */
        return fail(err, "cannot write in %s: %m", home->directory);
    return result;
}

void staging_clear(struct staging *self, struct home *home)
{
    CLEANUP_FREE char *root = self->unpacker ? path_from(home->directory, self->folder) : NULL;

    unpacker_free(self->unpacker);
    cursor_leave(&home->from);
    cursor_leave(&home->to);
    if (root && self->lock >= 0)
        close(self->lock);
    if (root) {
        remove_tree(root);
        home_remove(home, RECORDS_FOLDER, true); /* if it is empty */
    }
    free(self->folder);
    free(self->host);
    *self = (struct staging){0};
}

static char *path_at_home(const struct merge *self, const char *path)
{
    return self->home->kind == HOME_MERGED ? xstrdup(path) : xasprintf("%s/%s", self->host, path);
}

static char *aside_place(const struct merge *self, const char *path)
{
    const struct home *home = self->home;

    return xasprintf(RECORDS_FOLDER "/%s/@%s%s%.0d/%s", home->run, self->host,
                     home->attempt ? "-" : "", home->attempt, path);
}

static struct placed_change place_change(const struct merge *self, int index)
{
    size_t offset = self->changes[index].offset;
    struct bytes rest = {self->list.start + offset, self->list.size - offset};
    struct placed_change placed = {0};

    change_decode(&rest, &placed.change);
    placed.path = path_at_home(self, placed.change.next.path);
    placed.content = path_from(self->folder, change_content_name(placed.change.next.path).text);
    placed.staged = xasprintf("%s.whole", placed.content);
    placed.aside_place = aside_place(self, placed.change.next.path);
    placed.aside = table_get(&self->home->asides, placed.aside_place);
    return placed;
}

static void placed_clear(struct placed_change *placed)
{
    free(placed->path);
    free(placed->content);
    free(placed->staged);
    free(placed->aside_place);
}

static bool grows_in_place(const struct change *change)
{
    return (change->next.flags & FILE_HAS_SOURCE) && !change_is_rename(change);
}

static enum merge_step step_of(const struct change *change)
{
    bool was_directory = change->base.type == TYPE_DIRECTORY;

    if (change->next.type == TYPE_DIRECTORY)
        return STEP_DIRECTORIES;
    if (change->next.type == TYPE_NONE)
        return was_directory ? STEP_DIRECTORY_DELETIONS : STEP_DELETIONS;
    if (was_directory)
        return STEP_OVER_DIRECTORIES;
    return change->base.type == TYPE_NONE || grows_in_place(change) ? STEP_ADDITIONS
                                                                    : STEP_REPLACEMENTS;
}

static bool may_change(const struct home *home, const char *path, bool is_directory)
{
    return cursor_accepts(path) &&
           !(home->kind == HOME_MERGED && ignore_protects(&home->rules, path, is_directory));
}

static int read_list(struct merge *self, struct error *err)
{
    struct change change;

    for (struct bytes rest = self->list; rest.size;) {
        size_t offset = self->list.size - rest.size;

        if (!change_decode(&rest, &change))
            return fail(err, "its list of changes is damaged");
        const struct file_entry *entry =
            change.next.type == TYPE_NONE ? &change.base : &change.next;

        if (!may_change(self->home, entry->path, entry->type == TYPE_DIRECTORY) ||
            (change_is_rename(&change) && !may_change(self->home, change.source.path, false)))
            return fail(err, "it may not write to '%.300s'", entry->path);
        *APPEND(self->changes, self->count) =
            (struct listed_change){offset, .step = step_of(&change)};
    }
    return 0;
}

/* Whether home has the bytes that the change begins with. Links those of a renamed file into the
 * staging folder, as its old name may get other content meanwhile. */
static bool find_source(struct merge *self, int index, const struct placed_change *placed)
{
    const struct change *change = &placed->change;
    bool is_merged = self->home->kind == HOME_MERGED, is_rename = change_is_rename(change);
    CLEANUP_FREE char *path = path_at_home(self, change->source.path),
                      *place = aside_place(self, change->source.path);
    bool is_aside = table_get(&self->home->asides, place);
    struct found_file found;

    home_look(self->home, is_aside ? place : path, change->source.size, -1, &found);
    if (!version_equals(&found.entry, &change->source) || !(is_merged || is_aside || found.arrival))
        return is_merged && !is_aside && !is_rename && change->next.size == change->source.size;
    if (!is_rename)
        return true;
    if (home_link(self->home, is_aside ? place : path, placed->staged) < 0)
        return false;
    if (!is_aside)
        table_put(&self->renamed, path, self);
    self->changes[index].is_original = !is_aside && (!found.arrival || found.arrival->is_original);
    return true;
}

/* `path` may be missing. With `is_for_folder`, this flushes the folder that holds it. */
static int sync_path(struct home *home, const char *path, bool is_for_folder)
{
    int fd = is_for_folder ? dup(cursor_find(&home->to, path))
                           : cursor_open_file(&home->to, path, O_RDONLY);
    int result = fd < 0 || fsync(fd) == 0 || errno == EINVAL ? 0 : -1;

    if (fd >= 0)
        close(fd);
    return result;
}

static int sync_one(struct home *home, const struct placed_change *placed, bool is_applied)
{
    const char *place = placed->aside ? placed->aside_place : placed->path;

    if (!is_applied)
        return sync_path(home, placed->content, false);
    return sync_path(home, place, false) < 0 ? -1 : sync_path(home, place, true);
}

/* Flushes the staged files, or what has been applied, to the disk. */
static int sync_changes(const struct merge *self, bool is_applied, struct error *err)
{
    int result = self->count > MOST_SINGLE_SYNCS ? syncfs(self->home->to.root_fd) : 0;

    for (int i = 0; result == 0 && self->count <= MOST_SINGLE_SYNCS && i < self->count; i++) {
        CLEANUP(placed_clear) struct placed_change placed = place_change(self, i);

        result = sync_one(self->home, &placed, is_applied);
    }
    return result < 0 ? fail(err, "cannot write in %s: %m", self->home->directory) : 0;
}

static int set_metadata(struct home *home, const char *path, struct file_entry entry)
{
    int folder = cursor_find(&home->to, path);

    entry.path = (char *)path;
    if (folder >= 0 && entry.type != TYPE_LINK)
        entry_set_metadata(&entry, folder);
    return 0;
}

/* Adds the change's new bytes to the file at `path`, which holds its source. */
static int extend(struct home *home, const struct placed_change *placed, const char *path)
{
    struct file_entry next = placed->change.next;

    if (next.size == change_offset(&placed->change))
        return set_metadata(home, path, next);
    int from = cursor_open_file(&home->from, placed->content, O_RDONLY);
    int fd = from < 0 ? -1 : cursor_open_file(&home->to, path, O_WRONLY);

    if (from >= 0 && fd < 0 && errno == EACCES) {
        set_metadata(home, path, (struct file_entry){TYPE_FILE, .mode = next.mode | S_IWUSR});
        fd = cursor_open_file(&home->to, path, O_WRONLY);
    }
    int result = fd < 0 ? -1 : entry_fill(&next, fd, change_offset(&placed->change), from);
    int error = errno;

    if (result < 0 && fd >= 0 && ftruncate(fd, change_offset(&placed->change)) < 0)
        error = errno;
    if (fd >= 0)
        close(fd);
    if (from >= 0)
        close(from);
    errno = error;
    return result;
}

static int make_link(struct home *home, const struct placed_change *placed)
{
    const char *target = placed->change.next.target;
    CLEANUP_FREE char *mark = listing_link_mark(target);
    bool needs_mark = home->kind == HOME_MERGED && listing_might_follow(target);
    int folder = cursor_make(&home->to, needs_mark ? mark : placed->staged);

    if (folder < 0 ||
        (needs_mark && mknodat(folder, basename(mark), S_IFREG | 0600, 0) < 0 && errno != EEXIST))
        return -1;
    folder = cursor_make(&home->to, placed->staged);
    return folder < 0 ? -1 : symlinkat(target, folder, basename(placed->staged));
}

/* Returns the place of the host's whole new version, which is not its path; NULL with errno. */
static const char *assemble(struct home *home, const struct placed_change *placed)
{
    const struct change *change = &placed->change;

    if (change->next.type == TYPE_LINK)
        return make_link(home, placed) < 0 ? NULL : placed->staged;
    if (!(change->next.flags & FILE_HAS_SOURCE))
        return placed->content;
    const char *place = change_is_rename(change) ? placed->staged : placed->aside_place;

    return extend(home, placed, place) < 0 ? NULL : place;
}

static struct file_entry own_version(struct file_entry entry)
{
    entry.path = "";
    entry.target = xstrdup(entry.target);
    return entry;
}

static int set_aside(struct merge *self, struct placed_change *placed, const char *whole)
{
    struct aside *aside = placed->aside;

    if (aside == NULL) {
        home_remove(self->home, placed->aside_place, true); /* the folder of earlier asides */
        aside =
            xmemdup(&(struct aside){self->host, xstrdup(placed->path), xstrdup(placed->aside_place),
                                    .base = own_version(placed->change.base)},
                    sizeof *aside);
        table_put(&self->home->asides, aside->place, aside);
    }
    free(aside->version.target);
    aside->version = own_version(placed->change.next);
    return whole == placed->aside_place ? 0 : home_move(self->home, whole, placed->aside_place);
}

static void drop_aside(struct merge *self, struct placed_change *placed)
{
    if (placed->aside == NULL)
        return;
    home_remove_with_folders(self->home, placed->aside_place);
    home_free_aside(table_remove(&self->home->asides, placed->aside_place));
    placed->aside = NULL;
}

/* The differences in what a host was sent are no changes of anyone's: links lead into its copy, and
 * from some directories it has only the named files. */
static bool is_as_before_run(const struct home *home, const struct change *change,
                             const struct found_file *now)
{
    bool is_old = nanoseconds_of(now->entry.stamp.ctime) <= home->began_at && now->arrival == NULL;

    if (now->entry.type == TYPE_LINK)
        return change->base.type == TYPE_LINK && now->target[0] == '/' && now->arrival == NULL;
    return now->entry.type == TYPE_FILE && is_old && home->is_partial &&
           change->base.type == TYPE_NONE;
}

static enum verdict judge(struct merge *self, const struct placed_change *placed,
                          struct found_file *now)
{
    struct change change = placed->change;

    if (placed->aside)
        change.base = placed->aside->base;
    home_look(self->home, placed->path, change.base.size, change.next.size, now);
    if (self->home->kind != HOME_MERGED)
        return change.next.type != TYPE_NONE || now->arrival ? VERDICT_APPLY : VERDICT_DROP;
    if (now->is_blocked)
        return change.next.type == TYPE_NONE ? VERDICT_DROP : VERDICT_SET_ASIDE;
    if (table_get(&self->renamed, placed->path) || is_as_before_run(self->home, &change, now))
        return VERDICT_APPLY;
    return change_judge(&change, &now->entry);
}

static int make_way(struct merge *self, const struct found_file *now)
{
    return table_get(&self->renamed, now->entry.path) ? 0 : home_preserve(self->home, now);
}

static int remove_file(struct merge *self, const struct found_file *now)
{
    if (make_way(self, now) < 0 ||
        (home_remove(self->home, now->entry.path, false) < 0 && errno != ENOENT))
        return -1;
    home_note_arrival(self->home, self->host, now->entry.path,
                      &(struct file_entry){.type = TYPE_NONE}, false);
    return 0;
}

/* For --collect, where whatever an earlier run has left must make way. */
static int unblock(struct merge *self, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        CLEANUP_FREE char *folder = xstrndup(path, (size_t)(slash - path));
        struct found_file now;

        home_look(self->home, folder, -1, -1, &now);
        if (now.entry.type != TYPE_DIRECTORY && now.entry.type != TYPE_NONE)
            return remove_file(self, &now);
    }
    return 0;
}

/* Python's cache does not keep a directory alive, but all else that hosts do not see does. */
static int remove_directory(struct home *home, const char *path)
{
    CLEANUP_FREE char *cache = xasprintf("%s/%s/__pycache__", home->directory, path);

    if (home->kind == HOME_MERGED)
        remove_tree(cache);
    return home_remove(home, path, true);
}

static int put_at_home(struct merge *self, struct placed_change *placed, const char *whole,
                       const struct found_file *now)
{
    bool is_empty_folder =
        now->entry.type == TYPE_DIRECTORY && remove_directory(self->home, placed->path) == 0;

    if (now->entry.type == TYPE_DIRECTORY && !is_empty_folder && self->home->kind == HOME_MERGED)
        return set_aside(self, placed, whole);
    if ((now->is_blocked && unblock(self, placed->path) < 0) ||
        (!is_empty_folder && make_way(self, now) < 0) ||
        home_move(self->home, whole, placed->path) < 0)
        return -1;
    if (self->home->is_partial && placed->change.base.type == TYPE_NONE && !placed->aside &&
        now->entry.type == TYPE_FILE && !now->arrival)
        strv_add(&self->home->replaced_unseen, placed->path);
    drop_aside(self, placed);
    return 1;
}

/* Returns 1 if the host's version is now at its path, 0 if not, or -1. */
static int apply_content(struct merge *self, struct placed_change *placed, bool *is_original)
{
    const struct change *change = &placed->change;
    struct found_file now;
    enum verdict verdict = judge(self, placed, &now);

    if (grows_in_place(change) && placed->aside == NULL) {
        *is_original = now.arrival == NULL || now.arrival->is_original;
        return verdict == VERDICT_DROP ? 0 : extend(self->home, placed, placed->path) < 0 ? -1 : 1;
    }
    const char *whole = assemble(self->home, placed);
    bool must_wait = (change->next.flags & FILE_IS_UNFINISHED) && now.entry.type != TYPE_NONE;

    if (whole == NULL)
        return -1;
    if (verdict == VERDICT_APPLY && !must_wait)
        return put_at_home(self, placed, whole, &now);
    if (placed->aside || must_wait || verdict == VERDICT_SET_ASIDE)
        return set_aside(self, placed, whole);
    return 0;
}

static int apply_directory(struct merge *self, struct placed_change *placed)
{
    struct found_file now;
    enum verdict verdict = judge(self, placed, &now);

    drop_aside(self, placed);
    if (self->home->kind != HOME_MERGED || verdict != VERDICT_APPLY)
        return 0;
    if (now.entry.type != TYPE_NONE && remove_file(self, &now) < 0)
        return -1;
    int folder = cursor_make(&self->home->to, placed->path);

    return folder < 0 ||
                   (mkdirat(folder, basename(placed->path), ACCESSPERMS) < 0 && errno != EEXIST)
               ? -1
               : 0;
}

static int apply_deletion(struct merge *self, struct placed_change *placed)
{
    struct found_file now;
    enum verdict verdict = judge(self, placed, &now);

    drop_aside(self, placed);
    if (now.entry.type == TYPE_DIRECTORY && placed->change.base.type == TYPE_DIRECTORY)
        remove_directory(self->home, placed->path); /* unless others have files in it */
    else if (verdict == VERDICT_APPLY && now.entry.type != TYPE_NONE)
        return remove_file(self, &now);
    return 0;
}

static int apply(struct merge *self, int index, struct error *err)
{
    CLEANUP(placed_clear) struct placed_change placed = place_change(self, index);
    const struct file_entry *next = &placed.change.next;
    bool is_original = self->changes[index].is_original;
    int result = next->type == TYPE_DIRECTORY ? apply_directory(self, &placed)
                 : next->type == TYPE_NONE    ? apply_deletion(self, &placed)
                                              : apply_content(self, &placed, &is_original);

    if (result < 0)
        return fail(err, "cannot write %s/%s: %m", self->home->directory, placed.path);
    if (result > 0)
        home_note_arrival(self->home, self->host, placed.path, next, is_original);
    return 0;
}

static int compare_deepest_first(const void *one, const void *other, void *list)
{
    const struct listed_change *a = one, *b = other;
    const char *start = list;

    if (a->step != b->step)
        return (int)a->step - (int)b->step;
    if (a->step != STEP_DIRECTORY_DELETIONS)
        return a->offset < b->offset ? -1 : 1;
    return strcmp(strchr(start + b->offset, '\0') + 1, strchr(start + a->offset, '\0') + 1);
}

/* Last, since the files in a directory move its time, and its mode may forbid them. */
static void finish_directories(struct merge *self)
{
    cursor_leave(&self->home->from);
    for (int i = 0; self->home->kind == HOME_MERGED && i < self->count &&
                    self->changes[i].step == STEP_DIRECTORIES;
         i++) {
        CLEANUP(placed_clear) struct placed_change placed = place_change(self, i);
        struct found_file now;

        home_look(self->home, placed.path, -1, -1, &now);
        if (now.entry.type == TYPE_DIRECTORY)
            set_metadata(self->home, placed.path, placed.change.next);
    }
}

static int apply_in_order(struct merge *self, struct error *err)
{
    qsort_r(self->changes, (size_t)self->count, sizeof *self->changes, compare_deepest_first,
            (void *)self->list.start);
    if (sync_changes(self, false, err) < 0)
        return -1;
    for (int i = 0; i < self->count; i++) {
        bool begins_deleting = i && self->changes[i - 1].step < STEP_DELETIONS &&
                               self->changes[i].step >= STEP_DELETIONS;

        if ((begins_deleting && sync_changes(self, true, err) < 0) || apply(self, i, err) < 0)
            return -1;
    }
    finish_directories(self);
    return sync_changes(self, true, err);
}

static int apply_list(struct merge *self, struct strv *lacking, struct error *err)
{
    if (read_list(self, err) < 0)
        return -1;
    for (int i = 0; i < self->count; i++) {
        CLEANUP(placed_clear) struct placed_change placed = place_change(self, i);

        if ((placed.change.next.flags & FILE_HAS_SOURCE) && !find_source(self, i, &placed))
            strv_add(lacking, placed.change.source.path);
    }
    return lacking->count || self->count == 0 ? 0 : apply_in_order(self, err);
}

int merge_apply(struct home *home, const struct staging *staging, struct strv *lacking,
                struct error *err)
{
    CLEANUP_FREE char *path =
        xasprintf("%s/%s/" CHANGE_LIST_NAME, home->directory, staging->folder);
    struct merge self = {home, home_host_name(home, staging->host), .folder = staging->folder};
    char *list = file_map(path, &self.list.size);
    struct stat status;

    if (list == NULL && (stat(path, &status) < 0 || status.st_size))
        return fail(err, "cannot read %s: %m", path);
    self.list.start = list;
    cursor_leave(&home->from);
    cursor_leave(&home->to);
    int result = apply_list(&self, lacking, err);

    table_clear(&self.renamed, NULL);
    free(self.changes);
    if (list)
        munmap(list, self.list.size);
    return result;
}
