#include "hnp/run/job_spec.h"

#include <stdlib.h>

#include "hnp/keepers/preload.h"

void job_spec_from_run(struct job_spec *spec, const struct run_spec *run)
{
    map_request_copy(&spec->request, &run->request);
    spec->programs = xcalloc((size_t)run->program_count, sizeof *spec->programs);
    for (int i = 0; i < run->program_count; i++) {
        const struct program_spec *asked = &run->programs[i];
        struct launch_program *program = &spec->programs[i];

        strv_add_all(&program->argv, &asked->argv);
        if (!run->dry_run)
            preload_rename(run, &program->argv);
        strv_add_all(&program->env, &asked->env);
        program->path = xstrdup(asked->path);
        program->cwd_is_default = asked->wdir == NULL;
        if (asked->wdir || run->preload_files.count == 0)
            program->cwd = xstrdup(asked->wdir ? asked->wdir : run->cwd);
    }
}

const char *job_spec_awaited_file(const struct job_spec *spec)
{
    return spec->files.count % 2 ? spec->files.items[spec->files.count - 1] : NULL;
}

void job_spec_clear(struct job_spec *spec)
{
    for (int i = 0; i < spec->request.program_count; i++) {
        strv_clear(&spec->programs[i].argv);
        strv_clear(&spec->programs[i].env);
        free(spec->programs[i].cwd);
        free(spec->programs[i].path);
        free(spec->programs[i].soft.items);
    }
    free(spec->programs);
    strv_clear(&spec->files);
    claims_clear(&spec->claims);
    map_request_clear(&spec->request);
}
