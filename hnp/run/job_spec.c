#include "hnp/run/job_spec.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/files.h"
#include "hnp/files/sources.h"
#include "ship/archive/ignore.h"
#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "util/alloc.h"
#include "util/path.h"

void job_spec_from_run(struct job_spec *spec, const struct run_spec *run)
{
    map_request_copy(&spec->request, &run->request);
    spec->programs = xcalloc((size_t)run->program_count, sizeof *spec->programs);
    for (int i = 0; i < run->program_count; i++) {
        const struct program_spec *asked = &run->programs[i];
        struct launch_program *program = &spec->programs[i];

        strv_add_all(&program->argv, &asked->argv);
        if (!run->dry_run)
            sources_rename(run, asked->wdir, &program->argv);
        strv_add_all(&program->env, &asked->env);
        program->path = xstrdup(asked->path);
        program->cwd_on_head = xstrdup(asked->wdir);
        program->cwd_is_default = asked->wdir == NULL;
        if (asked->wdir || !run_starts_in_work(run))
            program->cwd = xstrdup(asked->wdir ? asked->wdir : run->cwd);
    }
}

const char *job_spec_awaited_file(const struct job_spec *spec)
{
    return spec->files.count % 2 ? spec->files.items[spec->files.count - 1] : NULL;
}

/* By the descriptor, since a host may change a link on the way at any time. */
static void read_opened(struct text_file *file, int fd)
{
    CLEANUP_FREE char *link = xasprintf("/proc/self/fd/%d", fd), *real = realpath(link, NULL),
                      *directory = realpath(file->directory, NULL);
    const char *rest =
        real && directory && !reach_is_too_wide(directory) ? place_within(directory, real) : NULL;
    CLEANUP_FREE char *rules = path_from(file->directory, IGNORE_FILE);
    struct stat status;

    file->below = rest ? xstrdup(rest + strspn(rest, "/")) : NULL;
    if (rest && stat(rules, &status) == 0 && S_ISREG(status.st_mode))
        file->rules = user_file_read("/", rules, &file->err);
    file->text = user_file_read("/", link, &file->err);
    if (file->text == NULL)
        error_set(&file->err, "cannot read %s%s", file->path, strchrnul(file->err.text, ':'));
}

static void read_text(struct task *task)
{
    struct text_file *file = (struct text_file *)task;
    int fd = open(file->path, O_PATH | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        error_set(&file->err, "cannot read %s: %m", file->path);
    else if (!S_ISREG(status.st_mode)) /* a pipe may never end */
        error_set(&file->err, "%s is not a regular file", file->path);
    else
        read_opened(file, fd);
    if (fd >= 0)
        close(fd);
}

static void discard_text(struct task *task)
{
    CLEANUP_FREE struct text_file *file = (struct text_file *)task;

    free(file->path);
    free(file->text);
    free(file->directory);
    free(file->below);
    free(file->rules);
}

int job_spec_read_awaited_file(struct job_spec *spec, const char *directory,
                               struct context *context, struct error *err)
{
    spec->reading = xcalloc(1, sizeof *spec->reading);
    spec->reading->task = (struct task){.perform = read_text, .discard = discard_text};
    spec->reading->path = xstrdup(job_spec_awaited_file(spec));
    spec->reading->directory = xstrdup(directory);
    return task_start(&spec->reading->task, context, err);
}

void job_spec_clear(struct job_spec *spec)
{
    for (int i = 0; i < spec->request.program_count; i++) {
        strv_clear(&spec->programs[i].argv);
        strv_clear(&spec->programs[i].env);
        free(spec->programs[i].cwd);
        free(spec->programs[i].cwd_on_head);
        free(spec->programs[i].path);
        free(spec->programs[i].soft.items);
    }
    free(spec->programs);
    free(spec->parent_port);
    strv_clear(&spec->files);
    if (spec->reading)
        task_release(&spec->reading->task);
    claims_clear(&spec->claims);
    map_request_clear(&spec->request);
}
