/* The files of a cluster that `muster --start` leaves running: a socket and a log, in a folder that
 * only the user can enter. The cluster's HNP holds a lock on the log for as long as it runs. */
#ifndef MUSTER_TRANSPORT_LOCAL_CLUSTER_DIR_H
#define MUSTER_TRANSPORT_LOCAL_CLUSTER_DIR_H

#include "util/error.h"

struct cluster_dir {
    const char *name; /* borrowed */
    char *folder, *socket_path, *log_path;
};

/* `runtime_dir` is the user's choice of folder, or NULL. Touches no file. */
void cluster_dir_init(struct cluster_dir *dir, const char *name, const char *runtime_dir);
void cluster_dir_clear(struct cluster_dir *dir);

/* Becomes the cluster's one owner: gives the locked log and the listening socket. */
int cluster_dir_lock(const struct cluster_dir *dir, int *log, int *listener, struct error *err);

/* Removes the files. For the owner, before it closes the log. */
void cluster_dir_remove(const struct cluster_dir *dir);

/* Returns a socket to the running cluster. */
int cluster_dir_connect(const struct cluster_dir *dir, struct error *err);

#endif
