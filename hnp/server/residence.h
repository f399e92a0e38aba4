/* Where a standing cluster lives: its socket and log in a folder that only the user can enter.
 * The lock on the log, which dies with its process, says whether the cluster is running. */
#ifndef MUSTER_HNP_SERVER_RESIDENCE_H
#define MUSTER_HNP_SERVER_RESIDENCE_H

#include "util/error.h"

struct residence {
    const char *name; /* borrowed */
    char *folder, *socket_path, *log_path;
};

/* `runtime_dir` is the user's choice of folder, or NULL. Touches no file. */
void residence_init(struct residence *home, const char *name, const char *runtime_dir);
void residence_clear(struct residence *home);

/* Becomes the cluster's one owner: gives the locked log and the listening socket. */
int residence_take(const struct residence *home, int *log, int *listener, struct error *err);

/* Removes the files. For the owner, before it closes the log. */
void residence_vacate(const struct residence *home);

/* Returns a socket to the running cluster. */
int residence_visit(const struct residence *home, struct error *err);

#endif
