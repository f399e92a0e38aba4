#include "hnp/launch/spawn_paths.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/files/sources.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

static const char *within_work(const struct job *job, const char *path)
{
    return place_within_any(&job->spawn.spawn.places.work, path);
}

/* The head's path for one in a shipped tree; any other stays as it is. */
static const char *out_of_tree(const struct job *job, const char *path)
{
    const char *rest = place_within_any(&job->spawn.spawn.places.trees, path);

    return rest == NULL ? path : rest[0] ? rest : "/";
}

static char *on_head(const struct job *job, const char *cwd, const char *name)
{
    char *path = path_from(cwd, name), *found;
    const char *rest = within_work(job, path), *from = within_work(job, cwd);

    if (rest)
        found = sources_original(job->request->spec, rest);
    /* ".." leaves the run's directory, which stands for muster's cwd. */
    else if (from && name[0] != '/')
        found = xasprintf("%s%s/%s", job->request->spec->cwd, from, name);
    else
        found = xstrdup(out_of_tree(job, path));
    free(path);
    return found;
}

char *spawn_paths_on_head(const struct job *job, const char *name)
{
    return on_head(job, job->spawn.spawn.cwd, name);
}

const char *spawn_paths_sent_text(const struct job *job, const char *name)
{
    const struct strv *sent = &job->spawn.spawn.hostfiles;

    for (int i = 0; i + 1 < sent->count; i += 2)
        if (strcmp(sent->items[i], name) == 0)
            return sent->items[i + 1];
    return NULL;
}

static void read_directory(const struct job *job, const struct spawn_program *asked,
                           const char *cwd, struct launch_program *program)
{
    const struct run_spec *spec = job->request->spec;
    const char *rest = within_work(job, cwd);

    program->cwd_on_head = on_head(job, "/", cwd);
    /* Open MPI states the parent's directory when the user stated none. */
    program->cwd_is_default = strcmp(cwd, job->spawn.spawn.cwd) == 0;
    if (program->cwd_is_default && rest && !*rest) {
        program->cwd = run_starts_in_work(spec) ? NULL : xstrdup(spec->cwd);
        return;
    }
    program->cwd = xstrdup(cwd);
    /* Results are collected only from the run's own directory, so no host may fall back to its
     * home. */
    program->cwd_is_default &= rest == NULL && !asked->has_cwd;
    program->makes_cwd = asked->has_cwd;
}

/* --ship finds the program on the head. Within the run's own directory its name stays relative,
 * so that a shipped script is called by its link there. */
static char *program_word(const struct job *job, const char *cwd, const char *word,
                          bool is_searched)
{
    const struct run_spec *spec = job->request->spec;
    const char *from = within_work(job, cwd), *rest = within_work(job, word);

    if (!spec->ship)
        return rest && !(from && *from) ? xasprintf(".%s", rest) : xstrdup(word);
    if (!rest && (!from || word[0] == '/' || !strchr(word, '/') || is_searched))
        return xstrdup(out_of_tree(job, word));
    CLEANUP_FREE char *original = on_head(job, cwd, word), *folder = on_head(job, "/", cwd);
    const char *below = from ? place_within(folder, original) : NULL;

    return below ? xasprintf(".%s", below) : xstrdup(original);
}

static char *search_path_on_head(const struct job *job, const char *cwd, const char *path)
{
    CLEANUP(strv_clear) struct strv folders = {0}, moved = {0};

    strv_split(&folders, path, ":");
    for (int i = 0; i < folders.count; i++)
        strv_take(&moved, on_head(job, cwd, folders.items[i]));

    return strv_join(&moved, ":");
}

void spawn_paths_read(const struct job *job, const struct spawn_program *asked, const char *wdir,
                      const char *path, struct launch_program *program)
{
    const struct run_spec *spec = job->request->spec;
    CLEANUP_FREE char *cwd =
        wdir ? path_from(job->spawn.spawn.cwd, wdir) : xstrdup(job->spawn.spawn.cwd);

    read_directory(job, asked, cwd, program);
    program->path = path && spec->ship ? search_path_on_head(job, cwd, path) : xstrdup(path);
    strv_take(&program->argv, program_word(job, cwd, asked->argv.items[0], path != NULL));
    for (int i = 1; i < asked->argv.count; i++)
        strv_add(&program->argv, out_of_tree(job, asked->argv.items[i]));
    sources_rename(spec, NULL, &program->argv);
}
