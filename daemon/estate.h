/* What a run leaves on a node's disks. The record lies in memory that daemon and keeper share, so
 * that either can clear up when the other is killed. The daemon creates and frees it. */
#ifndef MUSTER_DAEMON_ESTATE_H
#define MUSTER_DAEMON_ESTATE_H

#include <limits.h>
#include <stdbool.h>

#include "util/error.h"
#include "util/limits.h"

#define SHARED_MEMORY_STEM "/dev/shm/muster."

/* Anyone can list its parent, so its name is random, and says nothing of the run's. */
struct private_directory {
    bool made;
    char path[PATH_MAX];
};

struct estate {
    struct error cause;     /* why the keeper gave up, if it did */
    bool left_detached;     /* the keeper spared processes, which now fall to the daemon */
    char run[NAME_MAX + 1]; /* its name */
    int last_pmi_job;       /* the highest number in `used_pmi` */
    struct private_directory temporary, shared_memory;
    bool used_pmi[LIMIT_JOBS + 1]; /* MPICH names its shared memory after the job */
};

struct estate *estate_create(void);
void estate_free(struct estate *estate);

/* Gives a new or cleared estate to the run of that name. */
void estate_begin(struct estate *estate, const char *run);

/* Makes the directory unless that is done. */
int estate_make(struct private_directory *directory, struct error *err);
void estate_note_pmi(struct estate *estate, int job);

/* Deletes all that is the run's. Safe to repeat. */
void estate_clear(struct estate *estate);

void remove_tree(const char *path);

#endif
