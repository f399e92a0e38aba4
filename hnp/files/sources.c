#include "hnp/files/sources.h"

#include <stdlib.h>
#include <string.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/path.h"

bool sources_are_wanted(const struct run_spec *spec)
{
    return spec->ship || spec->preload_binary || spec->preload_files.count;
}

static void find(struct task *task)
{
    struct sources *self = (struct sources *)task;

    self->lacks_preloads = bundle_files(&self->preloads, &self->paths, self->programs,
                                        self->preloaded_count, &self->preloads_err) < 0;
    self->err = self->preloads_err;
    self->has_failed = (self->lacks_preloads && !self->is_spawn) ||
                       (self->shipped_count &&
                        bundle_programs(&self->shipped, self->programs + self->preloaded_count,
                                        self->shipped_count, &self->err) < 0);
    if (self->is_for_restarts && !self->has_failed)
        snapshot_take(&self->snapshot,
                      (struct manifest *[]){&self->shipped.manifest, &self->preloads.manifest}, 2,
                      LIMIT_KEPT_FILES);
}

static void check_again(struct task *task)
{
    struct sources *self = (struct sources *)task;

    self->has_changed |= bundle_check_again(&self->shipped);
}

static void discard(struct task *task)
{
    CLEANUP_FREE struct sources *self = (struct sources *)task;

    for (int i = 0; i < self->preloaded_count + self->shipped_count; i++) {
        strv_clear(&self->programs[i].argv);
        strv_clear(&self->programs[i].env);
        free((char *)self->programs[i].cwd);
        free((char *)self->programs[i].path);
    }
    free(self->programs);
    strv_clear(&self->paths);
    snapshot_clear(&self->snapshot);
    bundle_clear(&self->preloads);
    bundle_clear(&self->shipped);
}

static void copy_program(struct job_program *copy, const struct run_spec *spec,
                         const struct job_program *program)
{
    strv_add_all(&copy->argv, &program->argv);
    strv_add_all(&copy->env, &spec->inherited);
    env_overlay(&copy->env, &program->env);
    copy->cwd = xstrdup(program->cwd ? program->cwd : spec->cwd);
    copy->path = xstrdup(program->path);
    for (int i = 0; spec->prefix && i < 2; i++) {
        const char *name = i ? "LD_LIBRARY_PATH" : "PATH", *rest = env_get(&copy->env, name);
        CLEANUP_FREE char *list =
            xasprintf("%s/%s:%s", spec->prefix, i ? "lib" : "bin", rest ? rest : "");

        env_set(&copy->env, name, list);
    }
}

static void start(struct sources *self, struct context *context)
{
    struct error err;

    if (task_start(&self->task, context, &err) < 0) {
        self->has_failed = true;
        self->err = err;
    }
}

struct sources *sources_start(const struct run_spec *spec, const struct job_program *programs,
                              int count, bool is_spawn, struct context *context)
{
    struct sources *self = xcalloc(1, sizeof *self);

    self->task = (struct task){.perform = find, .discard = discard};
    strv_add_all(&self->paths, &spec->preload_files);
    self->is_spawn = is_spawn;
    self->is_for_restarts = !is_spawn && spec->max_restarts && !spec->dry_run;
    self->preloaded_count = spec->preload_binary ? spec->program_count : 0;
    self->shipped_count = spec->ship ? count : 0;
    self->programs = xcalloc((size_t)self->preloaded_count + (size_t)self->shipped_count,
                             sizeof *self->programs);
    for (int i = 0; i < self->preloaded_count; i++)
        copy_program(
            &self->programs[i], spec,
            &(struct job_program){.argv = spec->programs[i].argv, .env = spec->programs[i].env});
    for (int i = 0; i < self->shipped_count; i++)
        copy_program(&self->programs[self->preloaded_count + i], spec, &programs[i]);
    start(self, context);
    return self;
}

void sources_check_again(struct sources *sources, struct context *context)
{
    if (sources->task.is_busy)
        return;
    sources->task.perform = check_again;
    sources->has_failed = false;
    start(sources, context);
}

bool sources_await(struct sources *sources, struct client_ref *client)
{
    if (task_is_overdue(&sources->task, client->context))
        client_say(client, "still waiting to read the files to send; there are many, or their file "
                           "server is slow");
    return !sources->task.is_busy;
}

/* The absolute path without ".", ".." and empty parts, so that it can be compared. The caller frees
 * it. */
static char *plain_path(const char *cwd, const char *path)
{
    char *full = path_from(cwd, path), *plain = xcalloc(strlen(full) + 2, 1), *end = plain;

    for (char *rest = full, *part; (part = strsep(&rest, "/"));)
        if (strcmp(part, "..") == 0)
            *(end = end > plain ? strrchr(plain, '/') : plain) = '\0';
        else if (part[0] && strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    free(full);
    return plain;
}

char *sources_original(const struct run_spec *spec, const char *in_work)
{
    char *rest = plain_path("/", in_work), *original = NULL;

    for (int i = 0; original == NULL && i < spec->preload_files.count; i++) {
        CLEANUP_FREE char *source = plain_path("/", spec->preload_files.items[i]);
        const char *below = source[0] ? place_within(strrchr(source, '/'), rest) : NULL;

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
    char *own = plain_path(wdir ? wdir : spec->cwd, program), *name = NULL;

    for (int i = 0; name == NULL && strchr(program, '/') && i < spec->preload_files.count; i++) {
        CLEANUP_FREE char *source = plain_path("/", spec->preload_files.items[i]);

        if (starts_with(own, source) && strchr("/", own[strlen(source)]))
            name = xasprintf("./%s", own + (basename(source) - source));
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
