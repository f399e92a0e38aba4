/* An empty directory that muster makes on a host only to mount something on it. Runs that want the
 * same one, even from other hosts, each put a file in it. So the last of them removes it, and none
 * removes it from under another's mount. A zeroed one is not made. */
#ifndef MUSTER_KEEPER_OS_MOUNT_POINT_H
#define MUSTER_KEEPER_OS_MOUNT_POINT_H

#include <limits.h>
#include <stdbool.h>

struct mount_point {
    char mark[PATH_MAX]; /* this run's file in it; "" if it has none */
    int depth;           /* how many directories were made for it */
};

/* Makes the directory unless the host has it. Returns -1 with errno. */
int mount_point_make(struct mount_point *self, const char *path);

/* Does nothing while it has a mount that is not FUSE's. Safe to repeat. */
void mount_point_remove(struct mount_point *self);

bool mount_point_has_files(const char *path); /* of the host's own */

/* The shortest start of the absolute path that the host lacks, or has only as a mount point; else
 * all of it. The caller frees it. */
char *mount_point_lacking_part(const char *path);

/* The longest start of the absolute path that exists. The caller frees it. */
char *mount_point_existing_part(const char *path);

#endif
