#include "keeper/run/run_files.h"

#include <argz.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "ship/archive/manifest.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/strv.h"

enum {
    MOST_TICK_MS = 2000
};

struct run_files *run_files_create(void)
{
    struct run_files *files =
        mmap(NULL, sizeof *files, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (files == MAP_FAILED)
        out_of_memory();
    return files;
}

/* The one that the user names is made if need be, as under Open MPI. */
static const char *temporary_folder(const struct run_message *run)
{
    if (run->tmpdir == NULL)
        return path_temporary_folder();
    path_make_folders(run->tmpdir, 0700); /* run_files_make() reports what matters */
    return run->tmpdir;
}

static void name_at_random(struct private_directory *directory, const char *folder,
                           const char *stem)
{
    uint64_t random;

    if (getentropy(&random, sizeof random) < 0)
        out_of_memory();
    snprintf(directory->path, PATH_MAX, "%s%s%016" PRIx64, folder, stem, random);
}

void run_files_begin(struct run_files *files, const struct run_message *run)
{
    files->grace_ms = run->grace_ms;
    files->keeps_results = run->results != RESULTS_DISCARDED;
    files->trees_size = 0;
    memset(files->preloading, 0, sizeof files->preloading);
    snprintf(files->run, sizeof files->run, "%s", run->name);
    snprintf(files->folder, sizeof files->folder, "%s", temporary_folder(run));
    name_at_random(&files->temporary, files->folder, "/muster.");
    name_at_random(&files->shared_memory, "", SHARED_MEMORY_STEM);
    if (run->work)
        snprintf(files->work.path, PATH_MAX, "%s" WORK_STEM "%s", files->folder,
                 basename(run->work));
    else
        name_at_random(&files->work, files->folder, WORK_STEM);
}

void run_files_free(struct run_files *files)
{
    munmap(files, sizeof *files);
}

static int make_locked(struct private_directory *directory)
{
    if (mkdir(directory->path, 0700) < 0)
        return -1;
    directory->lock = path_lock_folder(directory->path);
    return 0;
}

int run_files_make(struct private_directory *directory, struct error *err)
{
    if (directory->made)
        return 0;
    directory->made = true; /* first, in case we are killed in between */
    if (make_locked(directory) == 0)
        return 0;
    directory->made = false;
    return fail(err, "cannot make the directory %s: %s; check that place, or the node's TMPDIR",
                directory->path, strerror(errno));
}

/* The HNP's name counts as ours only after mkdir(), lest the daemon delete another keeper's. */
int run_files_make_work(struct run_files *files, struct error *err)
{
    if (files->work.made || make_locked(&files->work) == 0)
        files->work.made = true;
    else if (errno == EEXIST)
        name_at_random(&files->work, files->folder, WORK_STEM);
    return run_files_make(&files->work, err);
}

struct mount_point *run_files_use_mount_points(struct run_files *files)
{
    files->has_mount_points = true;
    return files->mount_points;
}

const char *run_files_next_tree(const struct run_files *files, const char *last)
{
    return argz_next(files->trees, files->trees_size, last);
}

static bool is_in_tree(const struct run_files *files, const char *path)
{
    const char *root = run_files_next_tree(files, NULL);

    while (root && !place_within(root, path))
        root = run_files_next_tree(files, root);
    return root != NULL;
}

void run_files_note_tree(struct run_files *files, const char *root)
{
    size_t size = strlen(root) + 1;

    if (is_in_tree(files, root) || size > sizeof files->trees - files->trees_size)
        return;
    memcpy(files->trees + files->trees_size, root, size);
    files->trees_size += size;
}

const char *run_files_user_name(const struct run_files *files)
{
    return basename(files->temporary.path);
}

static void release_trees(const struct run_files *files)
{
    for (const char *root = NULL; (root = run_files_next_tree(files, root));) {
        CLEANUP_FREE char *mark =
            xasprintf("%s/../" USERS_FOLDER "/%s", root, run_files_user_name(files));

        if (!place_within(files->temporary.path, root))
            unlink(mark);
    }
}

void run_files_note_pmi(struct run_files *files, int job)
{
    if (job > LIMIT_JOBS)
        return;
    files->used_pmi[job] = true;
    if (job > files->last_pmi_job)
        files->last_pmi_job = job;
}

void run_files_note_failure(struct run_files *files, const char *why)
{
    if (!files->cause.text[0])
        error_set(&files->cause, "%s", why);
}

void run_files_note_detached(struct run_files *files)
{
    files->left_detached = true;
    files->work.made = false;
    for (int i = 1; i < COUNT_OF(files->mount_points); i++)
        files->mount_points[i].mark[0] = '\0';
}

void run_files_note_tunnel(struct run_files *files, const char *socket)
{
    snprintf(files->tunnel_socket, sizeof files->tunnel_socket, "%s", socket);
}

static struct timespec touch(const char *folder)
{
    struct stat status = {0};

    utimensat(AT_FDCWD, folder, NULL, 0);
    stat(folder, &status);
    return status.st_ctim;
}

static bool is_before(struct timespec one, struct timespec other)
{
    return one.tv_sec != other.tv_sec ? one.tv_sec < other.tv_sec : one.tv_nsec < other.tv_nsec;
}

int run_files_begin_preloading(struct run_files *files, struct error *err)
{
    if (run_files_make_work(files, err) < 0)
        return -1;
    if (files->preloading[0].tv_sec == 0)
        files->preloading[0] = touch(files->work.path);
    files->preloading[1] = (struct timespec){INT_MAX, 0};
    return 0;
}

struct timespec run_files_await_tick(const char *folder)
{
    struct timespec end = touch(folder), now = end;

    for (int i = 0; i < MOST_TICK_MS && !is_before(end, now = touch(folder)); i++)
        usleep(1000);
    return now;
}

void run_files_end_preloading(struct run_files *files)
{
    files->preloading[1] = run_files_await_tick(files->work.path);
}

static bool is_result(const struct run_files *files, const char *path, const struct stat *status)
{
    char target[PATH_MAX];
    ssize_t size = S_ISLNK(status->st_mode) ? readlink(path, target, sizeof target - 1) : 0;

    target[size > 0 ? size : 0] = '\0';
    return !is_in_tree(files, target) && /* those that lead to shipped programs are ours */
           (is_before(status->st_ctim, files->preloading[0]) ||
            !is_before(status->st_ctim, files->preloading[1]));
}

void run_files_release_results(struct run_files *files)
{
    files->keeps_results = false;
}

/* MPICH 5's id of a job: the 32-bit FNV-1a hash of its name. */
static unsigned mpich_world_id(const char *run, int job)
{
    char name[NAME_MAX + 16];
    uint32_t hash = 0x811c9dc5U;

    snprintf(name, sizeof name, "%s@%d", run, job);
    for (const char *at = name; *at; at++)
        hash = (hash ^ (unsigned char)*at) * 0x1000193U;
    return hash;
}

static bool is_our_mpich_segment(const struct run_files *files, const char *name)
{
    if (!starts_with(name, "mpich_shm_") && !starts_with(name, "mpich_vci_"))
        return false;
    unsigned long id = strtoul(name + strlen("mpich_shm_"), NULL, 16);
    for (int job = 1; job <= files->last_pmi_job; job++)
        if (files->used_pmi[job] && mpich_world_id(files->run, job) == id)
            return true;
    return false;
}

void run_files_remove_mpich_segments(struct run_files *files)
{
    if (files->last_pmi_job == 0)
        return;
    DIR *directory = opendir("/dev/shm");

    for (struct dirent *entry; directory && (entry = readdir(directory));)
        if (is_our_mpich_segment(files, entry->d_name))
            unlinkat(dirfd(directory), entry->d_name, 0);
    if (directory)
        closedir(directory);
    memset(files->used_pmi, 0, (size_t)files->last_pmi_job + 1);
    files->last_pmi_job = 0;
}

void run_files_empty_shared_memory(struct run_files *files)
{
    if (files->shared_memory.made)
        remove_contents(files->shared_memory.path);
    run_files_remove_mpich_segments(files);
}

static void remove_directory(struct private_directory *directory)
{
    if (directory->made)
        remove_tree(directory->path);
    directory->made = false;
}

static bool is_no_result(void *files, const char *path, struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        chmod(path, status->st_mode | S_IRWXU);
    return S_ISDIR(status->st_mode) || !is_result(files, path, status);
}

/* A directory goes only if that leaves it empty. */
static void remove_all_but_results(struct run_files *files)
{
    CLEANUP(manifest_clear) struct manifest others = {0};
    struct error ignored;

    manifest_add_contents(&others, "", files->work.path, is_no_result, files, &ignored);
    for (int i = 0; i < others.count; i++)
        remove(others.entries[i].source);
    rmdir(files->work.path);
    files->work.made = false;
}

void run_files_unlock(struct run_files *files)
{
    struct private_directory *all[] = {&files->work, &files->temporary, &files->shared_memory};

    for (int i = 0; i < COUNT_OF(all); i++) {
        if (all[i]->lock > 0)
            close(all[i]->lock);
        all[i]->lock = 0;
    }
}

bool run_files_remain(const struct run_files *files)
{
    for (int i = 0; files->has_mount_points && i < COUNT_OF(files->mount_points); i++)
        if (files->mount_points[i].mark[0])
            return true;
    return files->temporary.made || files->shared_memory.made || files->work.made ||
           files->last_pmi_job;
}

void run_files_clear(struct run_files *files)
{
    if (files->work.made && files->keeps_results)
        remove_all_but_results(files);
    remove_directory(&files->work);
    for (int i = 0; files->has_mount_points && i < COUNT_OF(files->mount_points); i++)
        mount_point_remove(&files->mount_points[i]);
    if (!files->left_detached)
        release_trees(files);
    remove_directory(&files->temporary);
    remove_directory(&files->shared_memory);
    run_files_remove_mpich_segments(files);
}
