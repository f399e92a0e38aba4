#include "ship/mirror/listing.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/clock.h"
#include "util/path.h"

const char *listing_within(const struct listing *self, const char *path)
{
    return place_below(self->directory + 1, path + (path[0] == '/'));
}

static void find_environments(struct listing *self, const struct strv *unmirrored)
{
    for (int i = 0; i < unmirrored->count; i++)
        if (listing_within(self, unmirrored->items[i]) &&
            *listing_within(self, unmirrored->items[i]))
            strv_add_once(&self->history.environments, unmirrored->items[i]);
}

bool listing_mirrors(const struct listing *self, const char *path)
{
    return listing_within(self, path) && !place_within_any(&self->history.environments, path);
}

char *listing_resolve_folders(const char *path)
{
    CLEANUP_FREE char *folder = path_folder(path), *real = realpath(folder, NULL);
    const char *name = basename(path);

    if (name[strspn(name, ".")] == '\0')
        return realpath(path, NULL);
    return real ? path_from(real, name) : NULL;
}

bool listing_holds_program(const struct listing *self, const char *path)
{
    CLEANUP_FREE char *place = listing_resolve_folders(path), *real = realpath(path, NULL);

    return place && real && listing_mirrors(self, place) && listing_mirrors(self, real) &&
           strcmp(self->directory, "/") != 0;
}

/* The copy of a directory that is only partly sent lacks the modules beside a script. */
static void lead_to_modules(struct relocation *relocation, const char *script)
{
    CLEANUP_FREE char *folder = path_folder(script), *start = file_read_start(script, 128);
    CLEANUP_FREE char *entry = xasprintf("PYTHONPATH=%s", folder);

    if (fnmatch("*.py", script, 0) == 0 || fnmatch("#!*python*", start, 0) == 0)
        strv_add_once(&relocation->prepended, entry);
}

static void mark_words(const struct listing *self, struct relocation *relocation,
                       struct shipped_command *command)
{
    command->mirrored.count = 0;
    for (int i = 0; i < command->moved.count; i++) {
        char **word = &command->argv.items[command->moved.items[i]];

        if (**word != '/' || !listing_holds_program(self, *word))
            continue;
        char *place = listing_resolve_folders(*word);

        free(*word);
        *word = place;
        if (self->is_partial)
            lead_to_modules(relocation, place);
        *APPEND(command->mirrored.items, command->mirrored.count) = command->moved.items[i];
    }
}

int listing_begin(struct listing *self, const char *cwd, struct error *err)
{
    struct timespec now;

    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    self->began_at = nanoseconds_of(now);
    if ((self->directory = realpath(cwd, NULL)) == NULL)
        return fail(err, "cannot read %s: %m", cwd);
    self->is_partial = reach_is_too_wide(self->directory);
    return 0;
}

/* In the home directory, a host could otherwise replace the user's settings. */
void listing_make_rules(struct listing *self, const char *user_rules)
{
    self->home_rules = xasprintf(IGNORED_BY_DEFAULT "%s%s\n" PROOF_STEM "*\n/" RECORDS_FOLDER "\n",
                                 self->is_partial ? "/.*\n" : "", user_rules ? user_rules : "");
}

void listing_mark_shipped(struct listing *self, struct bundle *shipped)
{
    find_environments(self, &shipped->found.unmirrored);
    for (int i = 0; i < shipped->found.relocation.command_count; i++)
        mark_words(self, &shipped->found.relocation, &shipped->found.relocation.commands[i]);
    for (int i = 0; i < shipped->manifest.count; i++)
        shipped->found.relocation.alters_programs |=
            (shipped->manifest.entries[i].rpath_offset ||
             (shipped->manifest.entries[i].flags & FILE_HAS_OWN_LOADER)) &&
            listing_mirrors(self, shipped->manifest.entries[i].source);
}

void listing_make_proof(struct listing *self)
{
    uint64_t random[2];

    if (getentropy(random, sizeof random) < 0)
        out_of_memory();
    CLEANUP_FREE char *name =
        xasprintf(PROOF_STEM "%016" PRIx64 "%016" PRIx64, random[0], random[1]);

    self->proof = path_from(self->directory, name);
    path_remove_abandoned(self->directory, PROOF_STEM "*");
    path_remove_abandoned(self->directory, RECORDS_FOLDER "/*" STAGING_STEM "*");
    self->proof_lock = open(self->proof, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (self->proof_lock >= 0)
        flock(self->proof_lock, LOCK_SH);
    else
        listing_remove_proof(self);
}

void listing_remove_proof(struct listing *self)
{
    if (self->proof && self->proof_lock >= 0) {
        close(self->proof_lock);
        unlink(self->proof);
    }
    free(self->proof);
    self->proof = NULL;
}

void listing_history_add(struct listing_history *self, const struct listing_history *more)
{
    struct table known = {0};

    for (int i = 0; i < self->named.count; i++)
        table_put(&known, self->named.items[i], self);
    for (int i = 0; i < more->named.count; i++)
        if (table_put(&known, more->named.items[i], self) == NULL)
            strv_add(&self->named, more->named.items[i]);
    table_clear(&known, NULL);
    for (int i = 0; i < more->environments.count; i++)
        strv_add_once(&self->environments, more->environments.items[i]);
}

void listing_history_clear(struct listing_history *self)
{
    strv_clear(&self->named);
    strv_clear(&self->environments);
}

void listing_clear(struct listing *self)
{
    listing_remove_proof(self);
    listing_history_clear(&self->history);
    bundle_clear(&self->files);
    strv_clear(&self->renamed);
    strv_clear(&self->notes);
    free(self->home_rules);
    free(self->collect);
    free(self->directory);
    free(self->rules);
    free(self->refusal);
    *self = (struct listing){0};
}
