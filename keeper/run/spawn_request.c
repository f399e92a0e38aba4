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
static char *find_in_work(const struct spawn_message *spawn, const char *name, mode_t type)
{
    char *path = path_from(spawn->cwd, name);
    struct stat status;

    if (place_within_any(&spawn->places.work, path) && stat(path, &status) == 0 &&
        (status.st_mode & S_IFMT) == type &&
        (type == S_IFDIR || status.st_size <= MOST_HOSTFILE_BYTES))
        return path;
    free(path);
    return NULL;
}

/* The parent may have written it, so the head's original will not do. */
static void add_hostfile(struct spawn_message *spawn, const char *name)
{
    CLEANUP_FREE char *path = find_in_work(spawn, name, S_IFREG);
    char *text = path ? file_read(path, MOST_HOSTFILE_BYTES, NULL) : NULL;

    if (text) {
        strv_add(&spawn->hostfiles, name);
        strv_take(&spawn->hostfiles, text);
    }
}

static void look_at_keys(struct spawn_message *spawn, struct spawn_program *program)
{
    const char *wdir = ".";

    for (int i = 0; i < program->info_count; i++) {
        const struct entry *at = &program->info[i];

        if (strcmp(at->key, "wdir") == 0)
            wdir = at->value;
        else if (strcmp(at->key, "hostfile") == 0 || strcmp(at->key, "add-hostfile") == 0)
            add_hostfile(spawn, at->value);
    }
    CLEANUP_FREE char *directory = find_in_work(spawn, wdir, S_IFDIR);

    program->has_cwd = directory != NULL;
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
        add_with_real_path(&spawn->places.work, run->files->work.path);
        for (const char *root = NULL; (root = run_files_next_tree(run->files, root));)
            add_with_real_path(&spawn->places.trees, root);
        for (int i = 0; i < spawn->program_count; i++)
            look_at_keys(spawn, &spawn->programs[i]);
    }
    message_copy(&request, &whole);
    strv_clear(&spawn->places.work);
    strv_clear(&spawn->places.trees);
    strv_clear(&spawn->hostfiles);
    return whole;
}
