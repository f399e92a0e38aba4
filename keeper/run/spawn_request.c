#include "keeper/run/spawn_request.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

enum {
    MOST_HOSTFILE_BYTES = 4 << 20
};

/* getcwd() and /proc/self/exe give a rank the path without links. The head's tree is a link to /,
 * which is not the run's. */
static void add_with_real_path(struct strv *list, const char *folder)
{
    CLEANUP_FREE char *real = realpath(folder, NULL);

    strv_add(list, folder);
    if (real && strcmp(real, folder) != 0 && strcmp(real, "/") != 0)
        strv_add(list, real);
}

/* NULL unless it lies in the run's own directory, and has that type. The caller frees it. */
static char *find_in_work(const struct strv *work, const struct spawn_message *spawn,
                          const char *name, mode_t type)
{
    char *path = path_from(spawn->cwd, name);
    struct stat status;

    if (place_within_any(work, path) && stat(path, &status) == 0 &&
        (status.st_mode & S_IFMT) == type &&
        (type == S_IFDIR || status.st_size <= MOST_HOSTFILE_BYTES))
        return path;
    free(path);
    return NULL;
}

/* The parent may have written it, so the head's original will not do. */
static void add_hostfile(const struct strv *work, struct spawn_message *spawn, const char *name)
{
    CLEANUP_FREE char *path = find_in_work(work, spawn, name, S_IFREG);
    char *text = path ? file_read(path, MOST_HOSTFILE_BYTES, NULL) : NULL;

    if (text) {
        strv_add(&spawn->hostfiles, name);
        strv_take(&spawn->hostfiles, text);
    }
}

static void look_at_keys(const struct strv *work, struct spawn_message *spawn,
                         struct spawn_program *program)
{
    const char *wdir = ".";

    for (int i = 0; i < program->info_count; i++) {
        const struct entry *at = &program->info[i];

        if (strcmp(at->key, "wdir") == 0)
            wdir = at->value;
        else if (strcmp(at->key, "hostfile") == 0 || strcmp(at->key, "add-hostfile") == 0)
            add_hostfile(work, spawn, at->value);
    }
    CLEANUP_FREE char *directory = find_in_work(work, spawn, wdir, S_IFDIR);

    program->has_cwd = directory != NULL;
}

static void all_to_head(const struct directory_paths *paths, const struct strv *texts, int step)
{
    for (int i = 0; i < texts->count; i += step)
        paths_to_head(paths, texts->items[i]);
}

/* Each child's keeper leads them into its own copy. The message must own its strings. */
static void use_heads_paths(const struct directory_paths *paths, const struct spawn_message *spawn)
{
    paths_to_head(paths, (char *)spawn->cwd);
    all_to_head(paths, &spawn->hostfiles, 2);
    for (const struct spawn_program *at = spawn->programs;
         at < spawn->programs + spawn->program_count; at++) {
        all_to_head(paths, &at->argv, 1);
        all_to_head(paths, &at->env, 1);
        for (int i = 0; i < at->info_count; i++)
            paths_to_head(paths, (char *)at->info[i].value);
    }
}

struct message spawn_request_complete(const struct local_rank *parent, struct message request)
{
    const struct local_run *run = parent->job->run;
    struct spawn_message *spawn = &request.spawn;
    char link[32], cwd[PATH_MAX] = "";
    struct message whole;

    spawn->places = (struct run_places){0}; /* even a copy's empty lists are not ours to free */
    spawn->hostfiles = (struct strv){0};
    snprintf(link, sizeof link, "/proc/%d/cwd", parent->pid);
    if (spawn->cwd == NULL || !spawn->cwd[0]) /* PMI and PMIx 3 do not pass it on */
        spawn->cwd = readlink(link, cwd, sizeof cwd - 1) > 0 ? cwd : local_rank_directory(parent);
    if (run->spec->work) {
        CLEANUP(strv_clear) struct strv copies = {0};
        struct strv *work = run->directory.home ? &copies : &spawn->places.work;

        if (run->directory.is_copy || !run->directory.home)
            add_with_real_path(work,
                               run->directory.home ? run->directory.path : run->files->work.path);
        if (run->directory.is_copy && !run->directory.is_moved)
            strv_add(work, run->directory.home);
        for (const char *root = NULL; (root = run_files_next_tree(run->files, root));)
            add_with_real_path(&spawn->places.trees, root);
        for (int i = 0; i < spawn->program_count; i++)
            look_at_keys(work, spawn, &spawn->programs[i]);
    }
    message_copy(&request, &whole);
    if (run->directory.root)
        use_heads_paths(&run->directory, &whole.spawn);
    strv_clear(&spawn->places.work);
    strv_clear(&spawn->places.trees);
    strv_clear(&spawn->hostfiles);
    return whole;
}
