/* Translates the paths in a spawn request, which are those of the parent's host, into paths on the
 * head and on the children's hosts. */
#ifndef MUSTER_HNP_LAUNCH_SPAWN_PATHS_H
#define MUSTER_HNP_LAUNCH_SPAWN_PATHS_H

#include "hnp/run/job.h"

/* The head's path for the file `name` from an info key. The caller frees it. */
char *spawn_paths_on_head(const struct job *job, const char *name);

/* The contents of the file `name` if the parent's keeper sent them with the request, or NULL. */
const char *spawn_paths_sent_text(const struct job *job, const char *name);

/* Fills in the program's `argv`, `path` and directory. `wdir` and `path` are the info keys, or
 * NULL. Most paths in the run's working directory stay as the parent gave them, and each child's
 * keeper translates them to its own copy of that directory. */
void spawn_paths_read(const struct job *job, const struct spawn_program *asked, const char *wdir,
                      const char *path, struct launch_program *program);

#endif
