/* A spawn's paths are as its parent saw them on its own host. This says what they mean on the head
 * and on the children's hosts. */
#ifndef MUSTER_HNP_LAUNCH_SPAWN_PATHS_H
#define MUSTER_HNP_LAUNCH_SPAWN_PATHS_H

#include "hnp/run/job.h"

/* Where the head has a file that an info key names. The caller frees it. */
char *spawn_paths_on_head(const struct job *job, const char *name);

/* Its text if the parent's keeper has sent that, or NULL. */
const char *spawn_paths_sent_text(const struct job *job, const char *name);

/* Fills in the program's `argv`, `path` and directory. `wdir` and `path` are the info keys, or
 * NULL. Paths in the run's own directory mostly stay the parent's: each keeper moves them into its
 * own. */
void spawn_paths_read(const struct job *job, const struct spawn_program *asked, const char *wdir,
                      const char *path, struct launch_program *program);

#endif
