/* Mounts the user's directory on this host, for --mount. sshfs talks to the head's server through
 * MOUNT_FD, which the daemon relays: the keeper could not, as it waits for the mount itself when it
 * starts a rank there. */
#ifndef MUSTER_KEEPER_FILES_SSHFS_H
#define MUSTER_KEEPER_FILES_SSHFS_H

#include "keeper/files/relocation.h"
#include "keeper/run/local_run.h"

enum {
    MOUNT_FD = 4
};

char *sshfs_find(void); /* the host's own, for the caller to free; or NULL */

/* Whether this host lets the user mount. The error names the fix. */
int sshfs_check(struct local_run *run, struct error *err);

/* Mounts at `path`, which is made. `shipped` has no offer if the host has its own sshfs. */
int sshfs_mount(struct local_run *run, struct shipped_job shipped, const char *path,
                struct error *err);
void sshfs_end(void);

#endif
