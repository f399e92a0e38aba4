#include "keeper/files/generation.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "ship/archive/pack_file.h"
#include "ship/archive/places.h"
#include "ship/mirror/change.h"
#include "util/alloc.h"
#include "util/os/clock.h"

enum {
    READ_BYTES = 256 << 10,
    MOST_MISSES = 3 /* a file that has changed under so many generations no longer holds any up */
};

static const double QUIET_SECONDS = 0.5;

/* A file that is rewritten and stays open for longer is taken for output, not for a checkpoint. */
static const double SECONDS_TO_FINISH = 30;

struct change_outcome {
    bool is_steady; /* two scans have found the same */
    bool is_sent, is_verified, is_unsure;
};

enum progress {
    GOES_ON,
    MUST_HOLD, /* the generation must be begun anew, with only what adds */
    HAS_FAILED
};

/* One attempt at writing the generation. */
struct packing_pass {
    struct generation *generation;
    struct copy *copy;
    bool only_adds;
    struct table moved;   /* by inode, the indexed files that are no longer at their paths */
    struct table renamed; /* by path, those of them that are now at another */
    struct pack_file out;
    struct text list;
    char *buffer;
};

struct inode_key {
    char text[24];
};

static struct inode_key key_of(const struct file_entry *entry)
{
    struct inode_key key;

    snprintf(key.text, sizeof key.text, "%llx", entry->stamp.inode);
    return key;
}

static double age_of(struct timespec time)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME, &now);
    return (double)(now.tv_sec - time.tv_sec) + (double)(now.tv_nsec - time.tv_nsec) / 1e9;
}

/* Whether the file could change again and keep its stamp, as the file system's clock is coarse. */
static bool is_racy(struct file_stamp stamp)
{
    return age_of(stamp.ctime) < (stamp.ctime.tv_nsec ? 0.02 : 2);
}

/* The kernel refuses a lease on a file that is open or mapped for writing. Should a writer come
 * in that moment, the signal is one that does nothing. */
static bool has_writer(const struct copy *copy, int fd)
{
    if (copy->is_remote || fcntl(fd, F_SETSIG, SIGURG) < 0)
        return false;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

/* A log replaces the last run's at once, so that it can be followed. */
static bool is_log(const char *path)
{
    return fnmatch("@(?(*[._-])log?([._-]*|file|[0-9]*)|*.out|*.err|std@(out|err)*)",
                   basename(path), FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static struct file_entry as_sent(const struct copy *copy, const struct file_entry *entry)
{
    struct file_entry sent = entry ? *entry : (struct file_entry){TYPE_NONE, .target = ""};

    sent.path = entry ? (char *)place_below(copy->directory, entry->path) : "";
    sent.flags &= ~(unsigned)FILE_IS_SHIPPED;
    if (sent.type == TYPE_FILE)
        sent.target = "";
    else if (copy->is_mirror && place_within(copy->cursor.root, sent.target))
        sent.target = (char *)place_within(copy->cursor.root, sent.target);
    return sent;
}

static void list_change(struct packing_pass *pass, int index, const struct file_entry *source)
{
    const struct file_entry *next = &pass->generation->changes.entries[index];
    struct change change = {as_sent(pass->copy, next),
                            as_sent(pass->copy, copy_find(pass->copy, next->path)),
                            as_sent(pass->copy, source)};

    change_encode(pass->list.file, &change);
    pass->generation->outcomes[index].is_sent = true;
}

/* For a change that cannot go in this generation. */
static enum progress leave_out(struct packing_pass *pass, const struct file_entry *indexed)
{
    bool is_restless = indexed && copy_state(pass->copy, indexed)->misses++ >= MOST_MISSES;

    pass->generation->has_held = true;
    return pass->only_adds || pass->generation->is_final || is_restless ? GOES_ON : MUST_HOLD;
}

/* Whether a change that deletes or replaces may go now. If not, `*progress` says what follows. */
static bool may_destroy(struct packing_pass *pass, int index, const struct file_entry *indexed,
                        enum progress *progress)
{
    struct generation *generation = pass->generation;
    const struct file_entry *next = &generation->changes.entries[index];
    bool is_restless = indexed && copy_state(pass->copy, indexed)->misses >= MOST_MISSES;
    bool is_fresh = next->type != TYPE_NONE && age_of(next->stamp.ctime) < QUIET_SECONDS;

    *progress = GOES_ON;
    if (generation->is_final)
        return true;
    if (!pass->only_adds && !is_restless && !generation->outcomes[index].is_steady)
        *progress = leave_out(pass, indexed);
    else if (!pass->only_adds && is_fresh && generation->is_patient)
        *progress = MUST_HOLD;
    generation->has_held |= pass->only_adds;
    return !pass->only_adds && *progress == GOES_ON;
}

/* The indexed file that the open one begins with, or NULL. `digester` has then had its bytes. A
 * renamed file is no source for its successor, since home would have one inode for both. */
static const struct file_entry *find_source(struct packing_pass *pass,
                                            const struct file_entry *next, int fd,
                                            struct digester **digester)
{
    const struct file_entry *moved = table_get(&pass->moved, key_of(next).text);
    const struct file_entry *source = moved ? moved : copy_find(pass->copy, next->path);
    double start = clock_of_thread();

    *digester = digester_begin();
    if (source == NULL || source->type != TYPE_FILE || source->size > next->size ||
        !source->hash.text[0] || copy_state(pass->copy, source)->sends_whole ||
        (moved ? source->size == 0 : table_get(&pass->renamed, source->path) != NULL) ||
        (source->stamp.inode != next->stamp.inode && source->size != next->size))
        return NULL;
    bool matches = digester_add_file(*digester, fd, source->size) &&
                   strcmp(digester_peek(*digester).text, source->hash.text) == 0;

    pass->generation->check_seconds += clock_of_thread() - start;
    if (matches)
        return source;
    digester_end(*digester);
    *digester = digester_begin();
    return NULL;
}

/* Writes the bytes from `offset` on. What cannot be read is made up for with zeros, to keep the
 * stream's form, and this then returns false. */
static bool pack_content(struct packing_pass *pass, const struct file_entry *next, int fd,
                         long long offset, struct digester *digester)
{
    struct file_entry content = as_sent(pass->copy, next);
    struct digest name = change_content_name(content.path);
    bool is_whole = true;

    content.path = name.text;
    content.size -= offset;
    content.hash.text[0] = '\0';
    content.flags &= FILE_IS_SPARSE;
    pack_file_add_entry(&pass->out, &content);
    while (offset < next->size && !pass->out.error && !pass->generation->is_cancelled) {
        size_t size = (size_t)MIN(next->size - offset, READ_BYTES);
        ssize_t got = is_whole ? pread(fd, pass->buffer, size, offset) : 0;

        is_whole = got > 0;
        size = is_whole ? (size_t)got : size;
        if (!is_whole)
            memset(pass->buffer, 0, size);
        digester_add(digester, pass->buffer, size);
        pack_file_add(&pass->out, pass->buffer, size);
        offset += (long long)size;
    }
    return is_whole;
}

/* Whether the file that was at the path has been renamed, so that home will keep its content. */
static bool has_moved_away(const struct packing_pass *pass, const struct file_entry *indexed)
{
    const struct manifest *changes = &pass->generation->changes;

    for (int i = 0; i < changes->count; i++)
        if (changes->entries[i].type == TYPE_FILE &&
            strcmp(changes->entries[i].path, indexed->path) != 0 &&
            file_stamp_matches(changes->entries[i].stamp, indexed->stamp))
            return true;
    return false;
}

/* Marks a file that replaces another and is still open. Returns whether that holds the rest up. */
static bool note_unfinished(struct packing_pass *pass, struct file_entry *next,
                            const struct file_entry *indexed, bool is_replaced)
{
    struct path_state *state = copy_state(pass->copy, indexed);

    if (!state->is_unfinished &&
        (!is_replaced || is_log(next->path) || has_moved_away(pass, indexed)))
        return false;
    next->flags |= FILE_IS_UNFINISHED;
    if (state->open_since == 0)
        state->open_since = clock_seconds();
    return clock_seconds() < state->open_since + SECONDS_TO_FINISH;
}

/* A file that has only grown while it was read is as good as one that has not changed. */
static bool has_stayed_intact(const struct file_entry *next, int fd, bool may_grow)
{
    struct stat status;

    return fstat(fd, &status) == 0 && (file_stamp_matches(next->stamp, file_stamp(&status)) ||
                                       (may_grow && status.st_size > next->size));
}

static enum progress pack_open_file(struct packing_pass *pass, int index, int fd, bool is_open,
                                    struct digester **digester)
{
    struct generation *generation = pass->generation;
    struct change_outcome *outcome = &generation->outcomes[index];
    struct file_entry *next = &generation->changes.entries[index];
    const struct file_entry *indexed = copy_find(pass->copy, next->path);
    const struct path_state *state = indexed ? copy_state(pass->copy, indexed) : NULL;
    bool has_same_stamp =
        indexed && file_stamp_equals(indexed->stamp, next->stamp) && !state->sends_whole;
    enum progress progress = GOES_ON;

    outcome->is_unsure =
        !generation->is_final && (is_open || is_racy(next->stamp) || pass->copy->is_remote);
    if (has_same_stamp && outcome->is_unsure && !(state->is_unfinished && !is_open))
        return is_open && note_unfinished(pass, next, indexed, false) && !pass->only_adds
                   ? MUST_HOLD
                   : GOES_ON;
    const struct file_entry *source = find_source(pass, next, fd, digester);
    bool is_replaced = indexed && source != indexed;

    outcome->is_verified = has_same_stamp && source && !state->is_unfinished;
    if (outcome->is_verified)
        return GOES_ON;
    if (is_open && indexed && note_unfinished(pass, next, indexed, is_replaced) && !pass->only_adds)
        return MUST_HOLD;
    bool destroys =
        (source && source != indexed) ||
        ((is_replaced || (state && state->is_unfinished)) && !(next->flags & FILE_IS_UNFINISHED));

    if (destroys && !may_destroy(pass, index, indexed, &progress))
        return progress;
    bool is_whole = (source && source->size == next->size) ||
                    pack_content(pass, next, fd, source ? source->size : 0, *digester);

    if (!is_whole || !has_stayed_intact(next, fd, !is_replaced || is_open))
        return leave_out(pass, indexed);
    next->hash = digester_peek(*digester);
    next->flags |= source ? FILE_HAS_SOURCE : 0;
    list_change(pass, index, source);
    return GOES_ON;
}

/* A rank may have left a file that even its owner cannot read. */
static int open_changed(struct copy *copy, const struct file_entry *entry)
{
    int folder = cursor_find(&copy->cursor, entry->path);

    if (folder >= 0 && !(entry->mode & S_IRUSR))
        fchmodat(folder, basename(entry->path), entry->mode | S_IRUSR, 0);
    return cursor_open_file(&copy->cursor, entry->path, O_RDONLY);
}

static enum progress pack_file(struct packing_pass *pass, int index)
{
    struct generation *generation = pass->generation;
    struct file_entry *next = &generation->changes.entries[index];
    int fd = open_changed(pass->copy, next);
    struct digester *digester = NULL;
    struct stat status;

    if (fd < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP && generation->is_final) {
        error_set(&generation->err, "cannot read %s/%s: %m", pass->copy->cursor.root, next->path);
        return HAS_FAILED;
    }
    /* In this order, so that a writer who closes in between is seen by its last write. */
    bool is_open = fd >= 0 && !generation->is_final && has_writer(pass->copy, fd);
    bool is_file = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);

    if (is_file) {
        generation->outcomes[index].is_steady &=
            file_stamp_matches(next->stamp, file_stamp(&status));
        *next = entry_from_status(next->path, next->target, &status);
    }
    enum progress progress = is_file ? pack_open_file(pass, index, fd, is_open, &digester)
                                     : leave_out(pass, copy_find(pass->copy, next->path));

    if (digester)
        digester_end(digester);
    if (fd >= 0)
        close(fd);
    return progress;
}

static enum progress pack_change(struct packing_pass *pass, int index)
{
    const struct file_entry *next = &pass->generation->changes.entries[index];
    const struct file_entry *indexed = copy_find(pass->copy, next->path);
    enum progress progress = GOES_ON;

    if (next->type == TYPE_FILE)
        return pack_file(pass, index);
    if (next->type == TYPE_LINK && place_within_any(&pass->generation->trees, next->target))
        return GOES_ON;
    if (indexed == NULL || next->type == TYPE_DIRECTORY ||
        may_destroy(pass, index, indexed, &progress))
        list_change(pass, index, NULL);
    return progress;
}

static void find_moved(struct packing_pass *pass)
{
    const struct manifest *changes = &pass->generation->changes;

    for (const struct file_entry *at = changes->entries; at < changes->entries + changes->count;
         at++) {
        struct file_entry *indexed = copy_find(pass->copy, at->path);

        if (indexed && indexed->type == TYPE_FILE && indexed->stamp.inode != at->stamp.inode)
            table_put(&pass->moved, key_of(indexed).text, indexed);
    }
    for (int i = 0; pass->moved.count && i < changes->count; i++) {
        struct file_entry *moved = table_get(&pass->moved, key_of(&changes->entries[i]).text);

        if (moved && changes->entries[i].type == TYPE_FILE)
            table_put(&pass->renamed, moved->path, moved);
    }
}

/* Small files come first, as they are the likeliest to be gone in a moment. */
static int compare_sizes(const void *one, const void *other, void *entries)
{
    int first = *(const int *)one, second = *(const int *)other;
    long long a = ((const struct file_entry *)entries)[first].size;
    long long b = ((const struct file_entry *)entries)[second].size;

    return a != b ? (a > b) - (a < b) : first - second;
}

static enum progress pack_all(struct packing_pass *pass)
{
    struct generation *generation = pass->generation;
    int count = generation->changes.count;
    CLEANUP_FREE int *order = xcalloc((size_t)count + 1, sizeof *order);
    enum progress progress = GOES_ON;

    for (int i = 0; i < count; i++) {
        order[i] = i;
        generation->outcomes[i].is_sent = false;
    }
    qsort_r(order, (size_t)count, sizeof *order, compare_sizes, generation->changes.entries);
    for (int i = 0;
         progress == GOES_ON && i < count && !pass->out.error && !generation->is_cancelled; i++)
        progress = pack_change(pass, order[i]);
    return progress;
}

static enum progress write_generation(struct generation *self, bool only_adds)
{
    struct packing_pass pass = {self, self->copy, only_adds, .out.fd = self->fd,
                                .buffer = xmalloc(READ_BYTES)};

    text_open(&pass.list);
    find_moved(&pass);
    enum progress progress = pack_all(&pass);

    text_close(&pass.list);
    self->is_written = progress == GOES_ON &&
                       (pass.list.size || self->is_forced || (self->is_final && pass.out.zstd));
    if (self->is_written) {
        pack_file_add_entry(&pass.out,
                            &(struct file_entry){TYPE_FILE, .size = (long long)pass.list.size,
                                                 .path = CHANGE_LIST_NAME, .target = ""});
        pack_file_add(&pass.out, pass.list.bytes, pass.list.size);
        pack_file_end(&pass.out);
    }
    if (pass.out.error || self->is_cancelled) {
        error_set(&self->err, "cannot pack the changes in %s: %s", self->copy->cursor.root,
                  strerror(pass.out.error ? pass.out.error : ECANCELED));
        progress = HAS_FAILED;
    }
    pack_file_clear(&pass.out);
    table_clear(&pass.moved, NULL);
    table_clear(&pass.renamed, NULL);
    free(pass.list.bytes);
    free(pass.buffer);
    return progress;
}

static uint64_t fingerprint(const struct file_entry *entry)
{
    return hash_bytes(entry->path, strlen(entry->path)) ^
           hash_bytes(&entry->stamp, sizeof entry->stamp);
}

static int compare_fingerprints(const void *one, const void *other)
{
    uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;

    return (a > b) - (a < b);
}

static int scan(struct generation *self, bool *has_missed)
{
    struct copy_scan scan = {.is_for_home = true,
                             .reads_content = self->is_final && self->copy->is_in_memory};
    double start = clock_of_thread();

    manifest_clear(&self->changes);
    int result = self->skips_scan ? 0 : copy_scan(self->copy, &scan, &self->err);

    self->scan_seconds = clock_of_thread() - start;
    self->changes = scan.differences;
    self->mebibytes = (int)(self->changes.bytes >> 20);
    free(self->outcomes);
    self->outcomes = xcalloc((size_t)self->changes.count + 1, sizeof *self->outcomes);
    *has_missed = scan.has_missed;
    return result;
}

/* A scan that has seen a file deleted may have passed, a moment before, the place where its
 * successor was then written. A second scan has both. */
static int scan_again(struct generation *self, bool *has_missed)
{
    size_t count = (size_t)self->changes.count;
    CLEANUP_FREE uint64_t *before = xcalloc(count, sizeof *before);

    for (size_t i = 0; i < count; i++)
        before[i] = fingerprint(&self->changes.entries[i]);
    qsort(before, count, sizeof *before, compare_fingerprints);
    int result = scan(self, has_missed);

    for (int i = 0; i < self->changes.count; i++)
        self->outcomes[i].is_steady = bsearch(&(uint64_t){fingerprint(&self->changes.entries[i])},
                                              before, count, sizeof *before, compare_fingerprints);
    return result;
}

static bool changes_indexed_path(const struct generation *self)
{
    for (const struct file_entry *at = self->changes.entries;
         at < self->changes.entries + self->changes.count; at++) {
        const struct file_entry *indexed = copy_find(self->copy, at->path);

        if (indexed && (!file_stamp_equals(indexed->stamp, at->stamp) ||
                        copy_state(self->copy, indexed)->is_unfinished ||
                        copy_state(self->copy, indexed)->sends_whole))
            return true;
    }
    return false;
}

void generation_make(struct generation *self)
{
    bool has_missed;

    self->result = scan(self, &has_missed);
    if (self->result == 0 && !self->is_final && changes_indexed_path(self))
        self->result = scan_again(self, &has_missed);
    if (self->result < 0)
        return;
    enum progress progress = write_generation(self, has_missed && !self->is_final);

    if (progress == MUST_HOLD && (ftruncate(self->fd, 0) < 0 || lseek(self->fd, 0, SEEK_SET) < 0))
        error_set(&self->err, "cannot pack the changes in %s: %m", self->copy->cursor.root);
    else if (progress == MUST_HOLD)
        progress = write_generation(self, true);
    self->result = progress == GOES_ON ? 0 : -1;
    cursor_leave(&self->copy->cursor);
}

void generation_commit(struct generation *self)
{
    for (int i = 0; i < self->changes.count; i++) {
        const struct file_entry *next = &self->changes.entries[i],
                                *indexed = copy_find(self->copy, next->path);
        const struct change_outcome *outcome = &self->outcomes[i];
        struct path_state before =
            indexed ? *copy_state(self->copy, indexed) : (struct path_state){0};
        bool is_unfinished = next->flags & FILE_IS_UNFINISHED;

        if (outcome->is_verified && indexed)
            copy_state(self->copy, indexed)->is_unsure = false;
        if (outcome->is_sent)
            *copy_record(self->copy, next) = (struct path_state){
                .is_unsure = outcome->is_unsure,
                .is_unfinished = is_unfinished,
                .is_own = true,
                .misses = outcome->is_steady ? 0 : before.misses,
                .open_since = is_unfinished ? before.open_since : 0,
            };
    }
}

void generation_clear(struct generation *self)
{
    manifest_clear(&self->changes);
    strv_clear(&self->trees);
    free(self->outcomes);
}
