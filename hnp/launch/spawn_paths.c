#include "hnp/launch/spawn_paths.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/files/sources.h"
#include "ship/archive/places.h"
#include "util/path.h"

/* The run's own directory on a host stands for the one where muster was started. */
static const char *parent_directory(const struct job *job)
{
    const char *rest = place_within_work(job->spawn.spawn.cwd);

    return rest && !*rest ? job->request->spec->cwd : place_on_head(job->spawn.spawn.cwd);
}

void spawn_paths_read_directory(const struct job *job, const char *wdir,
                                struct launch_program *program)
{
    const char *parents = job->spawn.spawn.cwd, *rest = place_within_work(parents);

    program->cwd = path_from(parents, wdir ? wdir : parents);
    /* Open MPI states the parent's directory when the user stated none. */
    program->cwd_is_default = strcmp(program->cwd, parents) == 0;
    if (program->cwd_is_default && rest && !*rest) {
        free(program->cwd);
        program->cwd =
            run_starts_in_work(job->request->spec) ? NULL : xstrdup(parent_directory(job));
    }
}

char *spawn_paths_on_head(const struct job *job, const char *name)
{
    return path_from(parent_directory(job), name);
}

void spawn_paths_read_command(const struct job *job, const struct spawn_program *asked,
                              struct launch_program *program)
{
    for (int i = 0; i < asked->argv.count; i++) {
        const char *word = asked->argv.items[i],
                   *rest = word[0] == '/' ? place_within_work(word) : NULL;

        strv_take(&program->argv,
                  rest && i == 0 ? xasprintf(".%s", rest) : xstrdup(place_on_head(word)));
    }
    sources_rename(job->request->spec, NULL, &program->argv);
}
