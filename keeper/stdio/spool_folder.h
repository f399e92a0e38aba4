/* The folder in the user's cache that holds a detached run's journals (journal.h) on this host, and
 * the status of its ranks. It stays if the keeper ends without the HNP having all that. */
#ifndef MUSTER_KEEPER_STDIO_SPOOL_FOLDER_H
#define MUSTER_KEEPER_STDIO_SPOOL_FOLDER_H

#include "keeper/run/local_run.h"

enum {
    SPOOL_UNFINISHED = -1 /* ranks are running, or were when the keeper was killed */
};

struct spool_state {
    int status;       /* of the attempt's ranks on this host; or SPOOL_UNFINISHED */
    bool has_gap;     /* some output found no room in the journals */
    bool has_results; /* that have yet to come home */
};

/* Returns its path, to be freed; or NULL. */
char *spool_folder_make(const struct local_run *run, const char *host, struct error *err);

/* Whether the path, which the head has kept, is one that spool_folder_make() would give. */
bool spool_folder_is_own(const struct local_run *run, const char *host, const char *path);

void spool_folder_write_state(const char *path, struct spool_state state);

/* False if there is no such folder, or a later release has written it. */
bool spool_folder_read_state(const char *path, struct spool_state *state);

#endif
