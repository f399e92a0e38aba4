/* The temporary files that ranks leave on a host. The record lies in memory that daemon and keeper
 * share, so that either can clean up when the other is killed. The daemon creates and frees it. */
#ifndef MUSTER_KEEPER_RUN_RUN_FILES_H
#define MUSTER_KEEPER_RUN_RUN_FILES_H

#include <limits.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/limits.h"

#define SHARED_MEMORY_STEM "/dev/shm/muster."
#define SHIM_STEM "/libmuster-"

/* Anyone can list its parent, so its name is random, and says nothing of the run's. */
struct private_directory {
    bool made;
    char path[PATH_MAX];
};

struct run_files {
    struct error cause;     /* why the keeper gave up, if it did */
    bool left_detached;     /* the keeper spared processes, which now fall to the daemon */
    char run[NAME_MAX + 1]; /* its name */
    int grace_ms;           /* its ranks' */
    int last_pmi_job;       /* the highest number in `used_pmi` */
    struct private_directory temporary, shared_memory;
    bool used_pmi[LIMIT_JOBS + 1]; /* MPICH names its shared memory after the job */
};

struct run_files *run_files_create(void);
void run_files_free(struct run_files *files);

/* Starts a new or cleared record for the run of that name. */
void run_files_begin(struct run_files *files, const char *run, int grace_ms);

/* Makes the directory unless that is done. */
int run_files_make(struct private_directory *directory, struct error *err);
void run_files_note_pmi(struct run_files *files, int job);
void run_files_note_failure(struct run_files *files, const char *why); /* the first one counts */
void run_files_note_detached(struct run_files *files);

bool run_files_remain(const struct run_files *files);

/* Deletes all that is the run's. Safe to repeat. */
void run_files_clear(struct run_files *files);

void remove_tree(const char *path);

#endif
