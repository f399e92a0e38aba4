/* A daemon that runs from a cached copy of muster holds a lock that says so, since on NFS it would
 * not survive the copy's removal by --purge on another host. */
#ifndef MUSTER_TRANSPORT_BOOTSTRAP_IMAGE_LOCK_H
#define MUSTER_TRANSPORT_BOOTSTRAP_IMAGE_LOCK_H

#include <stdbool.h>

/* Beside the copies. On NFS each has a byte of it, and byte 0 is none's. */
#define LOCK_FILE "lock"

/* Returns the descriptor that holds the lock, or -1 if this process runs from no such copy. */
int image_lock_take(void);

/* Also reads all of this process's code, so that it can do without its files. Accepts -1. */
void image_lock_release(int lock);

bool image_is_locked(const char *copy);

bool is_on_nfs(const char *path);

#endif
