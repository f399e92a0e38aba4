/* Tracks and deletes a run's temporary files on one host. The struct lies in memory that daemon and
 * keeper share, so that either can clean up if the other is killed. The daemon creates and frees
 * it. */
#ifndef MUSTER_KEEPER_RUN_RUN_FILES_H
#define MUSTER_KEEPER_RUN_RUN_FILES_H

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

#include "keeper/os/mount_point.h"
#include "transport/protocol/message.h"
#include "util/error.h"
#include "util/limits.h"

#define SHARED_MEMORY_STEM "/dev/shm/muster."
#define SHIM_STEM "/libmuster-"

enum {
    FIRST_PLACE_MOUNT = 3
};

/* A directory of mode 0700. Other users can list its parent, so its name is random and does not
 * reveal the run's name, which is a secret. */
struct private_directory {
    bool made;
    int lock; /* the keeper's descriptor from path_lock_folder(); held only if positive */
    char path[PATH_MAX];
};

struct run_files {
    struct error cause;        /* why the keeper gave up, if it did */
    bool left_detached;        /* the keeper left processes running, which the daemon inherits */
    char run[NAME_MAX + 1];    /* the run's name */
    int grace_ms;              /* between SIGTERM and SIGKILL */
    int last_pmi_job;          /* the highest number in `used_pmi` */
    char tunnel_socket[64];    /* the daemon's, for the ranks of a tunnel */
    char folder[PATH_MAX / 2]; /* that holds `temporary` and `work` */
    struct private_directory temporary, shared_memory;
    struct private_directory work; /* has the preloaded files, and ranks may start there */
    bool keeps_results;            /* what the ranks wrote in `work` must not be deleted */
    struct timespec preloading[2]; /* its start and end, by the file system's clock */
    /* For sshfs, for both spellings of the user's directory, and for shipped places. */
    bool has_mount_points; /* or they are left unread, as each has a page of its own */
    struct mount_point mount_points[FIRST_PLACE_MOUNT + 16];
    bool used_pmi[LIMIT_JOBS + 1]; /* by job number; MPICH names shared memory after the job */
    size_t trees_size;
    char trees[1 << 20]; /* the roots of the run's shipped trees, each ended by a NUL */
};

struct run_files *run_files_create(void);
void run_files_free(struct run_files *files);

/* Starts a new or cleared record for the run. */
void run_files_begin(struct run_files *files, const struct run_message *run);

/* Makes the directory unless that is done. */
int run_files_make(struct private_directory *directory, struct error *err);

/* Makes `work`, under the name that the HNP chose. If a keeper that shares this file system, or the
 * results of a lost keeper, already have that name, the path changes to a random one. */
int run_files_make_work(struct run_files *files, struct error *err);

/* The name of the keeper's file among a tree's users. run_files_clear() removes it from each tree
 * that was noted, unless processes are left running. */
const char *run_files_user_name(const struct run_files *files);

struct mount_point *run_files_use_mount_points(struct run_files *files); /* before making one */

void run_files_note_tree(struct run_files *files, const char *root);
const char *run_files_next_tree(const struct run_files *files,
                                const char *last); /* NULL starts and ends the list */
void run_files_note_pmi(struct run_files *files, int job);
void run_files_note_failure(struct run_files *files, const char *why); /* the first one counts */
void run_files_note_detached(struct run_files *files); /* which keep `work` and the mount points */
void run_files_note_tunnel(struct run_files *files, const char *socket);

/* Call these before and after writing preloaded files, so that run_files_clear() can tell them
 * from results by their ctime. The first makes `work`. */
int run_files_begin_preloading(struct run_files *files, struct error *err);
void run_files_end_preloading(struct run_files *files);

void run_files_release_results(struct run_files *files); /* lets run_files_clear() delete them */

/* Waits until the file system's clock has ticked, so that any later change below `folder` gives
 * another ctime than those so far. Returns that later time. */
struct timespec run_files_await_tick(const char *folder);

void run_files_empty_shared_memory(struct run_files *files);   /* once no rank is left */
void run_files_remove_mpich_segments(struct run_files *files); /* likewise; only that part */
bool run_files_remain(const struct run_files *files);

/* Deletes all the run's files, except its results while `keeps_results` is set. Safe to repeat. */
void run_files_clear(struct run_files *files);

void run_files_unlock(struct run_files *files); /* closes the locks; only in the keeper */

#endif
