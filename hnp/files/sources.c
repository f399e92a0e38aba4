#include "hnp/files/sources.h"

#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "ship/archive/places.h"
#include "ship/mirror/sftp.h"
#include "ship/mirror/walk.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/path.h"

bool sources_are_wanted(const struct run_spec *spec)
{
    return spec->ship || spec->mirrors || spec->preload_binary || spec->preload_files.count;
}

static int read_rules(struct sources *self)
{
    CLEANUP_FREE char *path = path_from(self->listing.directory, IGNORE_FILE), *text = NULL;
    struct stat status;
    bool exists = stat(path, &status) == 0;

    if (exists && !S_ISREG(status.st_mode))
        return fail(&self->err, "%s is not a regular file", path);
    if (exists && (text = user_file_read("/", path, &self->err)) == NULL)
        return -1;
    listing_make_rules(&self->listing, text);
    return 0;
}

static int find_shipped(struct sources *self)
{
    struct ship_request request = {
        .programs = self->programs + self->preloaded_count,
        .program_count = self->program_count,
        .directory = self->listing.directory,
        .is_mirrored = self->mirrors && !self->listing.is_partial,
        .rules = self->listing.home_rules,
        .also = self->also,
        .secrets = self->secrets,
        .earlier = self->is_spawn ? &self->earlier : NULL,
    };

    return bundle_programs(&self->shipped, &request, &self->err);
}

static int find_software(struct sources *self)
{
    self->lacks_preloads = bundle_files(&self->preloads, &self->paths, self->programs,
                                        self->preloaded_count, &self->preloads_err) < 0;
    self->err = self->preloads_err;
    if ((self->lacks_preloads && !self->is_spawn) || (self->ships && find_shipped(self) < 0))
        return -1;
    if (self->is_for_restarts)
        snapshot_take(&self->snapshot,
                      (struct manifest *[]){&self->shipped.manifest, &self->preloads.manifest}, 2,
                      LIMIT_KEPT_FILES);
    return 0;
}

/* Without it here, only the hosts that have their own can mount. */
static void find_sshfs(struct sources *self)
{
    struct job_program program = {{(char *[]){"sshfs", NULL}, 1}, .cwd = "/"};
    struct error ignored;

    env_set(&program.env, "PATH", "/usr/local/bin:/usr/bin:/bin");
    if (bundle_programs(&self->sshfs,
                        &(struct ship_request){&program, 1, .directory = self->listing.directory},
                        &ignored) < 0)
        manifest_clear(&self->sshfs.manifest);
    strv_clear(&program.env);
}

static int prepare_mount(struct sources *self)
{
    const struct listing *listing = &self->listing;

    if (listing->is_partial)
        return fail(&self->err,
                    "--mount would let the hosts read and write all of %s; start muster in "
                    "the job's own directory",
                    listing->directory);
    if (self->first == self)
        find_sshfs(self);
    return self->is_spawn ? 0 : sftp_try(listing->directory, listing->home_rules, &self->err);
}

static int find_directory(struct sources *self)
{
    struct listing *listing = &self->listing;

    if (self->first == self)
        listing_mark_shipped(listing, &self->shipped);
    if (!self->makes_copies)
        return 0;
    if (self->needs_proof)
        listing_make_proof(listing);
    if (self->mounts)
        return prepare_mount(self);
    return listing_fill(listing, self->programs + self->preloaded_count, self->program_count,
                        &self->first->shipped, self->cwd, &self->err);
}

static void find(struct task *task)
{
    struct sources *self = (struct sources *)task;

    self->has_failed = (self->ships || self->mirrors) &&
                       (listing_begin(&self->listing, self->cwd, &self->err) < 0 ||
                        (!self->listing.home_rules && read_rules(self) < 0));
    if (self->has_failed)
        return;
    if (self->first == self)
        self->has_failed = find_software(self) < 0;
    else
        self->has_changed = bundle_check_again(&self->first->shipped);
    self->has_failed = self->has_failed || (self->mirrors && find_directory(self) < 0);
}

struct sources *sources_hold(struct sources *sources)
{
    sources->holders++;
    return sources;
}

void sources_let_go(struct sources *self)
{
    if (self == NULL || --self->holders > 0)
        return;
    for (int i = 0; i < self->preloaded_count + self->program_count; i++) {
        strv_clear(&self->programs[i].argv);
        strv_clear(&self->programs[i].env);
        free((char *)self->programs[i].cwd);
        free((char *)self->programs[i].path);
    }
    if (self->first != self)
        sources_let_go(self->first);
    free(self->programs);
    free(self->cwd);
    strv_clear(&self->paths);
    strv_clear(&self->also);
    strv_clear(&self->secrets);
    ship_history_clear(&self->earlier);
    snapshot_clear(&self->snapshot);
    listing_clear(&self->listing);
    bundle_clear(&self->preloads);
    bundle_clear(&self->shipped);
    bundle_clear(&self->sshfs);
    free(self);
}

static void discard(struct task *task)
{
    struct sources *self = (struct sources *)task;

    listing_remove_proof(&self->listing);
    if (self->readers == 0) /* a restart or a later listing needs only the rest */
        listing_clear(&self->listing);
    sources_let_go(self);
}

void sources_release(struct sources *sources)
{
    if (sources)
        task_release(&sources->task);
}

static void copy_program(struct job_program *copy, const struct run_spec *spec,
                         const struct job_program *program)
{
    strv_add_all(&copy->argv, &program->argv);
    strv_add_all(&copy->env, &spec->inherited);
    env_overlay(&copy->env, &program->env);
    if (spec->search_path && !env_get(&copy->env, "PATH"))
        env_set(&copy->env, "PATH", spec->search_path);
    copy->cwd = xstrdup(program->cwd ? program->cwd : spec->cwd);
    copy->path = xstrdup(program->path);
    for (int i = 0; spec->prefix && i < 2; i++) {
        const char *name = i ? "LD_LIBRARY_PATH" : "PATH", *rest = env_get(&copy->env, name);
        CLEANUP_FREE char *list =
            xasprintf("%s/%s:%s", spec->prefix, i ? "lib" : "bin", rest ? rest : "");

        env_set(&copy->env, name, list);
    }
}

static void copy_programs(struct sources *self, const struct sources_request *request)
{
    const struct run_spec *spec = request->spec;

    self->preloaded_count = spec->preload_binary ? spec->program_count : 0;
    self->program_count = request->program_count;
    self->programs = xcalloc((size_t)self->preloaded_count + (size_t)self->program_count + 1,
                             sizeof *self->programs);
    for (int i = 0; i < self->preloaded_count; i++)
        copy_program(
            &self->programs[i], spec,
            &(struct job_program){.argv = spec->programs[i].argv, .env = spec->programs[i].env});
    for (int i = 0; i < self->program_count; i++)
        copy_program(&self->programs[self->preloaded_count + i], spec, &request->programs[i]);
}

struct sources *sources_start(const struct sources_request *request, struct context *context)
{
    const struct run_spec *spec = request->spec;
    struct sources *self = xmalloc(sizeof *self);

    *self = (struct sources){
        .task = {.perform = find, .discard = discard},
        .holders = 1,
        .first = request->first ? sources_hold(request->first) : self,
        .listing = {xstrdup(request->mirror->rules), xstrdup(spec->collect),
                    .limit = (long long)spec->sync_limit << 20,
                    .run_began_at = request->is_spawn ? request->mirror->began_at : 0},
        .applied = request->mirror->applied,
        .number = context_next_id(context),
        .cwd = xstrdup(spec->cwd),
        .ships = spec->ship && request->program_count,
        .mirrors = spec->mirrors,
        .mounts = spec->mounts,
        .makes_copies = !request->needs_no_copy,
        .needs_proof = !run_writes_apart(spec) && !spec->dry_run,
        .is_spawn = request->is_spawn,
        .is_for_restarts = !request->is_spawn && run_may_restart(spec) && !spec->dry_run,
    };
    strv_add_all(&self->paths, &spec->preload_files);
    strv_add_all(&self->also, &spec->ship_also);
    strv_add_all(&self->secrets, &spec->secrets);
    ship_history_add(&self->earlier, &request->mirror->shipped);
    listing_history_add(&self->listing.history, &request->mirror->history);
    copy_programs(self, request);
    struct error err;

    if (task_start(&self->task, context, &err) < 0) {
        self->has_failed = true;
        self->err = err;
    }
    return self;
}

void run_mirror_learn(struct run_mirror *mirror, const struct sources *sources)
{
    const struct listing *listing = &sources->listing;

    if (mirror->directory == NULL) {
        mirror->directory = xstrdup(listing->directory);
        mirror->rules = xstrdup(listing->home_rules);
        mirror->is_partial = listing->is_partial;
        mirror->began_at = listing->began_at;
    }
    if (listing->rules) {
        free(mirror->host_rules);
        mirror->host_rules = xstrdup(listing->rules);
    }
    listing_history_add(&mirror->history, &listing->history);
    if (!sources->is_spawn)
        ship_history_add(&mirror->shipped, &sources->shipped.found.history);
}

void run_mirror_clear(struct run_mirror *mirror)
{
    listing_history_clear(&mirror->history);
    ship_history_clear(&mirror->shipped);
    free(mirror->directory);
    free(mirror->rules);
    free(mirror->host_rules);
}

bool sources_await(struct sources *sources, struct client_ref *client)
{
    if (task_is_overdue(&sources->task, client->context))
        client_say(client, "still waiting to read the files to send; there are many, or their file "
                           "server is slow");
    return !sources->task.is_busy;
}

char *sources_original(const struct run_spec *spec, const char *in_work)
{
    char *rest = path_plain("/", in_work), *original = NULL;

    for (int i = 0; original == NULL && i < spec->preload_files.count; i++) {
        CLEANUP_FREE char *source = path_plain("/", spec->preload_files.items[i]);
        bool has_name = source[0] && !bundle_preloads_contents(spec->preload_files.items[i]);
        const char *below = has_name ? place_within(strrchr(source, '/'), rest) : NULL;

        original = below ? xasprintf("%s%s", source, below) : NULL;
    }
    if (original == NULL)
        original = xasprintf("%s%s", spec->cwd, rest);
    free(rest);
    return original;
}

/* NULL unless the program is a preloaded file, or lies in a preloaded directory. */
static char *preloaded_name(const struct run_spec *spec, const char *wdir, const char *program)
{
    char *own = path_plain(wdir ? wdir : spec->cwd, program), *name = NULL;

    for (int i = 0; name == NULL && strchr(program, '/') && i < spec->preload_files.count; i++) {
        CLEANUP_FREE char *source = path_plain("/", spec->preload_files.items[i]);

        if (starts_with(own, source) && strchr("/", own[strlen(source)]))
            name = bundle_preloads_contents(spec->preload_files.items[i])
                       ? xasprintf(".%s", own + strlen(source))
                       : xasprintf("./%s", own + (basename(source) - source));
    }
    free(own);
    return name;
}

void sources_rename(const struct run_spec *spec, const char *wdir, struct strv *argv)
{
    char *name = spec->ship ? NULL : preloaded_name(spec, wdir, argv->items[0]);

    for (int i = 0; name == NULL && spec->preload_binary && i < spec->program_count; i++)
        if (strcmp(spec->programs[i].argv.items[0], argv->items[0]) == 0)
            name = xstrdup(basename(argv->items[0]));
    if (name) {
        free(argv->items[0]);
        argv->items[0] = name;
    }
}
