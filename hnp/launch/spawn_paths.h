/* A spawn's paths are as its parent saw them on its own host. This says what they mean on the head
 * and on the children's hosts. */
#ifndef MUSTER_HNP_LAUNCH_SPAWN_PATHS_H
#define MUSTER_HNP_LAUNCH_SPAWN_PATHS_H

#include "hnp/run/job.h"

/* Where the head has a file that an info key names. The caller frees it. */
char *spawn_paths_on_head(const struct job *job, const char *name);

/* These fill in the program's `argv`, and its directory. `wdir` may be NULL. */
void spawn_paths_read_command(const struct job *job, const struct spawn_program *asked,
                              struct launch_program *program);
void spawn_paths_read_directory(const struct job *job, const char *wdir,
                                struct launch_program *program);

#endif
