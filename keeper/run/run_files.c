#include "keeper/run/run_files.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/strv.h"

enum {
    WALK_DESCRIPTORS = 16
};

struct run_files *run_files_create(void)
{
    struct run_files *files =
        mmap(NULL, sizeof *files, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    if (files == MAP_FAILED)
        out_of_memory();
    return files;
}

void run_files_begin(struct run_files *files, const char *run, int grace_ms)
{
    const char *parent = getenv("TMPDIR");
    uint64_t random[2];

    if (getentropy(random, sizeof random) < 0)
        out_of_memory();
    files->grace_ms = grace_ms;
    snprintf(files->run, sizeof files->run, "%s", run);
    snprintf(files->temporary.path, PATH_MAX, "%s/muster.%016" PRIx64,
             parent && parent[0] == '/' ? parent : "/tmp", random[0]);
    snprintf(files->shared_memory.path, PATH_MAX, SHARED_MEMORY_STEM "%016" PRIx64, random[1]);
}

void run_files_free(struct run_files *files)
{
    munmap(files, sizeof *files);
}

int run_files_make(struct private_directory *directory, struct error *err)
{
    if (directory->made)
        return 0;
    directory->made = true; /* first, in case we are killed in between */
    if (mkdir(directory->path, 0700) == 0)
        return 0;
    directory->made = false;
    return fail(err, "cannot make the directory %s: %s; check that place, or the node's TMPDIR",
                directory->path, strerror(errno));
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
}

static int unlock_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)where;
    if (type == FTW_D || type == FTW_DNR)
        chmod(path, 0700);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)type, (void)where;
    remove(path);
    return 0;
}

void remove_tree(const char *path)
{
    /* A rank may have made read-only directories. */
    nftw(path, unlock_entry, WALK_DESCRIPTORS, FTW_PHYS | FTW_MOUNT);
    nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_PHYS | FTW_MOUNT | FTW_DEPTH);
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

static void remove_mpich_segments(const struct run_files *files)
{
    DIR *directory = opendir("/dev/shm");

    if (directory == NULL)
        return;
    for (struct dirent *entry; (entry = readdir(directory));)
        if (is_our_mpich_segment(files, entry->d_name))
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
}

static void remove_directory(struct private_directory *directory)
{
    if (directory->made)
        remove_tree(directory->path);
    directory->made = false;
}

bool run_files_remain(const struct run_files *files)
{
    return files->temporary.made || files->shared_memory.made || files->last_pmi_job;
}

void run_files_clear(struct run_files *files)
{
    remove_directory(&files->temporary);
    remove_directory(&files->shared_memory);
    if (files->last_pmi_job)
        remove_mpich_segments(files);
    memset(files->used_pmi, 0, (size_t)files->last_pmi_job + 1);
    files->last_pmi_job = 0;
}
