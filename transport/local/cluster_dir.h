/* Where a standing cluster lives: its socket and log in a folder that only the user can enter.
 * The lock on the log, which dies with its process, says whether the cluster is running. */
#ifndef MUSTER_TRANSPORT_LOCAL_CLUSTER_DIR_H
#define MUSTER_TRANSPORT_LOCAL_CLUSTER_DIR_H

#include "util/error.h"

struct cluster_dir {
    const char *name; /* borrowed */
    char *folder, *socket_path, *log_path;
};

/* `runtime_dir` is the user's choice of folder, or NULL. Touches no file. */
void cluster_dir_init(struct cluster_dir *home, const char *name, const char *runtime_dir);
void cluster_dir_clear(struct cluster_dir *home);

/* Becomes the cluster's one owner: gives the locked log and the listening socket. */
int cluster_dir_lock(const struct cluster_dir *home, int *log, int *listener, struct error *err);

/* Removes the files. For the owner, before it closes the log. */
void cluster_dir_remove(const struct cluster_dir *home);

/* Returns a socket to the running cluster. */
int cluster_dir_connect(const struct cluster_dir *home, struct error *err);

#endif
