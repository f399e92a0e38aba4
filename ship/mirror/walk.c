#include "ship/mirror/walk.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "ship/archive/tally.h"
#include "ship/mirror/sum.h"
#include "ship/scan/hashes.h"
#include "ship/scan/links.h"
#include "ship/scan/shell.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/clock.h"
#include "util/path.h"

/* The state of one listing_fill(). */
struct listing_walk {
    struct listing *listing;
    struct manifest *manifest;
    const struct manifest *tree;
    const char *cwd;  /* the directory as the user spells it */
    const char *root; /* of the part that is being walked */
    struct ignore_rules rules;
    struct text all_rules; /* those, and more for what is listed but must not come home */
    struct file_tally tally;
    bool only_counts;
    int unreadable;
    uid_t user;
};

/* A link that a host has made is never followed, or it could ask for any file of the user's. */
static bool is_users_link(const struct listing *self, const char *source)
{
    char target[PATH_MAX] = "";

    return readlink(source, target, sizeof target - 1) > 0 && listing_might_follow(target) &&
           !link_is_from_host(self->directory, source);
}

static void keep_on_hosts(struct listing_walk *walk, const char *path)
{
    const char *inner = listing_within(walk->listing, path);

    if (inner && !walk->only_counts)
        ignore_write_rule(walk->all_rules.file, inner);
}

/* What a link leads to outside is listed in its place. Nothing can come home through a link. */
static void follow_link(struct listing_walk *walk, const char *source, const char *name,
                        struct stat *status)
{
    struct stat target;
    CLEANUP_FREE char *real =
        is_users_link(walk->listing, source) ? link_leads_out(source, walk->root, &target) : NULL;

    if (real == NULL || !reach_allows_linked(real, S_ISDIR(target.st_mode)) ||
        ignore_matches(&walk->rules, name, S_ISDIR(target.st_mode)))
        return;
    *status = target;
    keep_on_hosts(walk, source);
}

static bool is_readable(const struct listing_walk *walk, const char *source,
                        const struct stat *status)
{
    return S_ISLNK(status->st_mode) ||
           (S_ISREG(status->st_mode) && status->st_uid == walk->user &&
            (status->st_mode & S_IRUSR)) ||
           access(source, S_ISDIR(status->st_mode) ? R_OK | X_OK : R_OK) == 0;
}

static bool is_wanted(void *owner, const char *source, struct stat *status)
{
    struct listing_walk *walk = owner;
    const struct listing *self = walk->listing;
    const char *inner = listing_within(self, source);
    const char *name = inner ? inner : source + strlen(walk->root) + 1;

    if (tally_is_enough(&walk->tally) || strv_has(&self->history.environments, source) ||
        ignore_matches(&walk->rules, name, S_ISDIR(status->st_mode)) ||
        (self->collect && strcmp(source, self->collect) == 0))
        return false;
    if (S_ISLNK(status->st_mode))
        follow_link(walk, source, name, status);
    if (!is_readable(walk, source, status)) {
        if (!walk->only_counts && walk->unreadable++ == 0)
            strv_take(&walk->listing->notes,
                      xasprintf("%s cannot be read, so it is not sent", source));
        return false;
    }
    tally_add(&walk->tally, inner ? inner : walk->root,
              inner ? strcspn(inner, "/") : strlen(walk->root), status);
    return S_ISDIR(status->st_mode) ||
           !(walk->only_counts || tally_exceeds(&walk->tally, self->limit));
}

/* Those in the directory keep their modes. The others only give the copy its shape. */
static void add_folders_to(struct listing_walk *walk, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        CLEANUP_FREE char *folder = xstrndup(path, (size_t)(slash - path));
        struct stat status = {.st_mode = S_IFDIR | S_IRWXU};

        if (listing_within(walk->listing, folder))
            stat(folder, &status);
        manifest_add(walk->manifest, folder + 1, folder, &status);
    }
}

static int add_directory(struct listing_walk *walk, const char *path, struct error *err)
{
    CLEANUP_FREE char *member = xasprintf("%s/.", path);
    int first = walk->manifest->count;

    walk->root = listing_within(walk->listing, path) ? walk->listing->directory : path;
    add_folders_to(walk, member);
    if (manifest_add_contents(walk->manifest, path + 1, path, is_wanted, walk, err) < 0)
        return -1;
    links_make_relative(walk->manifest, first, walk->root, walk->root + 1);
    return 0;
}

static bool fits(const struct listing_walk *walk, const char *path)
{
    struct manifest folders = {0};
    struct listing_walk trial = *walk;
    struct error ignored;

    trial.manifest = &folders;
    trial.root = path;
    trial.only_counts = true;
    trial.tally = (struct file_tally){.all = walk->tally.all};
    bool does_fit = manifest_add_contents(&folders, "", path, is_wanted, &trial, &ignored) == 0 &&
                    !tally_exceeds(&trial.tally, walk->listing->limit);

    tally_clear(&trial.tally);
    manifest_clear(&folders);
    return does_fit;
}

/* In the home directory all hidden names are ignored, but an argument may name a harmless one. */
static bool is_secret(const char *inner, bool is_directory)
{
    CLEANUP(ignore_clear) struct ignore_rules defaults = {0};

    ignore_add(&defaults, IGNORED_BY_DEFAULT);
    return ignore_covers(&defaults, inner, is_directory);
}

/* Returns 1 if the path is listed now, 0 if it stays out, or -1. */
static int add_named(struct listing_walk *walk, const char *path, struct error *err)
{
    struct listing *self = walk->listing;
    const char *inner = listing_within(self, path);
    struct stat status;

    if (manifest_find(walk->manifest, path + 1) && (!inner || !self->is_partial))
        return 1;
    if ((inner && !(*inner && self->is_partial && listing_mirrors(self, path))) ||
        (inner && lstat(path, &status) == 0 && S_ISLNK(status.st_mode) &&
         !is_users_link(self, path) && !listing_holds_program(self, path)) ||
        stat(path, &status) < 0 || !is_readable(walk, path, &status))
        return 0;
    bool is_directory = S_ISDIR(status.st_mode);

    if (!(is_directory || S_ISREG(status.st_mode)) || !reach_allows_named(path, is_directory) ||
        place_within(path, self->directory) ||
        (inner && inner[0] != '.' && ignore_covers(&walk->rules, inner, is_directory)) ||
        (inner && inner[0] == '.' && is_secret(inner, is_directory)))
        return 0;
    if (is_directory && !inner && !fits(walk, path)) {
        strv_take(&self->notes,
                  xasprintf("%s is too large to send along, so each host uses its own", path));
        return 0;
    }
    if (is_directory)
        return add_directory(walk, path, err) < 0 ? -1 : 1;
    add_folders_to(walk, path);
    manifest_add(walk->manifest, path + 1, path, &status);
    tally_add(&walk->tally, path, strlen(path), &status);
    return 1;
}

/* Such a program is shipped, or else is each host's own. */
static bool is_software(const struct listing_walk *walk, const char *word, const char *path)
{
    struct stat status;

    if (listing_mirrors(walk->listing, path) && strcmp(walk->listing->directory, "/") != 0)
        return false;
    return manifest_find(walk->tree, path + 1) ||
           (word[0] == '/' && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            (status.st_mode & S_IXUSR));
}

/* A spawn's words are a host's choice. Beyond the directory they get only what the user's own have
 * named, and in one that is partly sent also what has been written since the run began. */
static bool is_given(const struct listing *self, const char *path)
{
    struct stat status;

    if (self->run_began_at == 0 || place_within_any(&self->history.named, path))
        return true;
    return listing_within(self, path) &&
           (!self->is_partial || (lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                                  !strstr(listing_within(self, path) - 1, "/.") &&
                                  nanoseconds_of(status.st_ctim) >= self->run_began_at));
}

static int add_word(struct listing_walk *walk, const char *cwd, const char *word, bool may_lead_out,
                    struct error *err)
{
    struct listing *self = walk->listing;
    CLEANUP_FREE char *given = path_from(cwd, word);
    const char *rest = place_within(self->directory, given);

    rest = rest ? rest : place_within(walk->cwd, given);
    CLEANUP_FREE char *spelled = rest ? xasprintf("%s%s", self->directory, rest) : NULL;
    CLEANUP_FREE char *path = rest ? path_plain("/", spelled) : listing_resolve_folders(given);

    if (!word[0] || !path || !path[0] || !(rest || may_lead_out) || is_software(walk, word, path) ||
        !is_given(self, path))
        return 0;
    int result = add_named(walk, path, err);

    if (result == 0 && !rest && starts_with(word, "../") && access(path, F_OK) < 0 &&
        !listing_within(self, path) && reach_allows_named(path, false)) {
        add_folders_to(walk, path); /* for a result, which is then kept and reported */
        result = 1;
    }
    bool is_inside = listing_within(self, path) && strcmp(self->directory, "/") != 0;

    if (result > 0 && (self->is_partial || !is_inside))
        strv_add_once(&self->history.named, path);
    if (is_inside ? !rest : result > 0 && may_lead_out) {
        strv_add(&self->renamed, word);
        strv_add(&self->renamed, path);
        strv_take(&self->renamed, place_mark(path));
    }
    return result < 0 ? -1 : 0;
}

/* An argument may be a path, NAME=PATH, or a shell's command that names files in the directory. */
static int add_argument(struct listing_walk *walk, const char *cwd, const char *argument,
                        struct error *err)
{
    CLEANUP(strv_clear) struct strv words = {0};
    const char *equals = strchr(argument, '=');
    int result = add_word(walk, cwd, argument, true, err);

    if (result == 0 && equals)
        result = add_word(walk, cwd, equals + 1, true, err);
    if (walk->listing->is_partial && strpbrk(argument, WORD_BREAKS ","))
        strv_split(&words, argument, WORD_BREAKS ",");
    for (int i = 0; result == 0 && i < words.count; i++)
        result = add_word(walk, cwd, words.items[i], false, err);
    return result;
}

static bool is_compiled(const struct file_entry *entry)
{
    CLEANUP_FREE char *start = file_read_start(entry->source, 4);

    return strcmp(start, "\177ELF") == 0;
}

/* A file that the shipped tree has is not sent twice. A restart thus gets the program that the run
 * began with, even if it has been built anew since. */
static void take_from_tree(struct listing_walk *walk, const struct file_entry *shipped)
{
    struct file_entry *own = manifest_find(walk->manifest, shipped->path);

    if (own == NULL || own->type != TYPE_FILE || shipped->type != TYPE_FILE ||
        (shipped->flags & FILE_NAMES_PLACES) ||
        !(file_stamp_matches(own->stamp, shipped->stamp) || is_compiled(own)))
        return;
    own->flags = FILE_IS_SHIPPED;
    own->size = shipped->size;
    own->hash = shipped->hash;
    free(own->target);
    own->target = xstrdup(own->source);
}

/* A program that the command names must be in the copy, even if it is ignored. */
static void add_program(struct listing_walk *walk, const char *path)
{
    char *ways[] = {listing_resolve_folders(path), realpath(path, NULL)};
    struct stat status;

    for (int i = 0; i < COUNT_OF(ways); i++) {
        if (listing_holds_program(walk->listing, path) && lstat(ways[i], &status) == 0) {
            add_folders_to(walk, ways[i]);
            manifest_add(walk->manifest, ways[i] + 1, ways[i], &status);
        }
        free(ways[i]);
    }
}

static void add_link_to_tree(struct listing_walk *walk, const char *path, const char *shipped)
{
    add_folders_to(walk, path);
    manifest_add_copy(walk->manifest,
                      &(struct file_entry){TYPE_LINK, .flags = FILE_IS_SHIPPED,
                                           .path = (char *)path + 1, .target = (char *)shipped});
    keep_on_hosts(walk, path);
}

/* It is a link into the tree, even if it is ignored. */
static void add_environment(struct listing_walk *walk, const char *folder)
{
    CLEANUP_FREE char *above = path_folder(folder);

    if (listing_mirrors(walk->listing, above))
        add_link_to_tree(walk, folder, folder);
}

/* Whether nothing is listed at the path, and only folders on the way to it. */
static bool is_vacant(const struct manifest *manifest, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        CLEANUP_FREE char *folder = xstrndup(path, (size_t)(slash - path));
        const struct file_entry *entry = manifest_find(manifest, folder + 1);

        if (entry && entry->type != TYPE_DIRECTORY)
            return false;
    }
    return !manifest_find(manifest, path + 1);
}

/* So that a path such as ../build/solver leads from the copy to what is shipped. */
static void add_neighbour(struct listing_walk *walk, const char *path, const char *shipped)
{
    const struct listing *self = walk->listing;

    if (path[0] != '/' || (listing_within(self, path) && !self->is_partial) ||
        place_within(path, self->directory) || place_within("/usr", path) ||
        !is_vacant(walk->manifest, path))
        return;
    add_link_to_tree(walk, path, shipped);
}

static void add_shipped(struct listing_walk *walk, const struct relocation *relocation)
{
    for (const struct shipped_command *at = relocation->commands;
         at && at < relocation->commands + relocation->command_count; at++)
        for (int i = 0; i < at->mirrored.count; i++)
            add_program(walk, at->argv.items[at->mirrored.items[i]]);
    for (int i = 1; i < relocation->links.count; i += 2)
        add_program(walk, relocation->links.items[i]);
    for (int i = 0; i < walk->listing->history.environments.count; i++)
        add_environment(walk, walk->listing->history.environments.items[i]);
    for (int i = 0; i < relocation->places.count; i++)
        add_neighbour(walk, relocation->places.items[i], relocation->places.items[i]);
    for (int i = 0; i + 1 < relocation->links.count; i += 2)
        add_neighbour(walk, relocation->links.items[i], relocation->links.items[i + 1]);
    for (int i = 0; i < walk->tree->count; i++)
        if (listing_mirrors(walk->listing, walk->tree->entries[i].source))
            take_from_tree(walk, &walk->tree->entries[i]);
}

static int add_directory_itself(struct listing_walk *walk, struct error *err)
{
    struct listing *self = walk->listing;
    CLEANUP_FREE char *member = xasprintf("%s/.", self->directory);

    if (!self->is_partial && add_directory(walk, self->directory, err) < 0)
        return -1;
    if (tally_exceeds(&walk->tally,
                      self->limit)) { /* hosts that share it may still need the rest */
        self->refusal = tally_refusal(&walk->tally, self->directory, self->limit);
        manifest_clear(walk->manifest);
        tally_clear(&walk->tally);
    }
    if (strcmp(self->directory, "/") != 0)
        add_folders_to(walk, member);
    return 0;
}

static int add_all(struct listing_walk *walk, const struct job_program *programs, int count,
                   struct error *err)
{
    struct listing *self = walk->listing;
    int result = add_directory_itself(walk, err);

    for (int i = 0; result >= 0 && i < self->history.named.count; i++)
        result = add_named(walk, self->history.named.items[i], err);
    for (const struct job_program *at = programs; at < programs + count; at++)
        for (int i = 0; result >= 0 && i < at->argv.count; i++)
            result = add_argument(walk, at->cwd, at->argv.items[i], err);
    if (self->refusal == NULL && tally_exceeds(&walk->tally, self->limit)) {
        self->refusal = tally_refusal(&walk->tally, self->directory, self->limit);
        manifest_clear(walk->manifest);
        strv_clear(&self->renamed);
    }
    return result < 0 ? -1 : 0;
}

static int hash_and_pack(struct listing *self, struct error *err)
{
    struct manifest *manifest = &self->files.manifest;

    for (struct file_entry *at = manifest->entries; at < manifest->entries + manifest->count;
         at++) {
        if (at->type != TYPE_FILE)
            at->mtime = at->mtime_nsec = 0;
        else if (!(at->flags & FILE_IS_SHIPPED))
            at->flags |= FILE_MAY_CHANGE;
    }
    if (hashes_fill_in(manifest, self->directory, NULL, err) < 0 ||
        bundle_pack(&self->files, err) < 0)
        return -1;
    self->files.id = manifest_sum(manifest);
    return 0;
}

int listing_fill(struct listing *self, const struct job_program *programs, int count,
                 const struct bundle *shipped, const char *cwd, struct error *err)
{
    struct listing_walk walk = {self, &self->files.manifest, &shipped->manifest, .cwd = cwd,
                                .user = geteuid()};

    fputs(self->home_rules, text_open(&walk.all_rules));
    ignore_add(&walk.rules, self->home_rules);
    if (self->is_partial)
        strv_take(&self->notes, xasprintf("of %s, only the files that the arguments name are sent; "
                                          "to send a whole directory, start muster in it",
                                          self->directory));
    int result = add_all(&walk, programs, count, err);

    add_shipped(&walk, &shipped->found.relocation);
    self->rules = text_close(&walk.all_rules);
    ignore_clear(&walk.rules);
    tally_clear(&walk.tally);
    return result < 0 ? -1 : hash_and_pack(self, err);
}
