/* Makes shipped programs run from where they now lie. */
#ifndef MUSTER_KEEPER_FILES_RELOCATION_H
#define MUSTER_KEEPER_FILES_RELOCATION_H

#include "keeper/run/local_run.h"

/* A job's offer, and the root under which its files are. */
struct shipped_job {
    const struct offer_message *offer;
    const char *root;
    struct table *shared_directories; /* the run's */
};

/* Replaces `argv` with program `index`'s as it is here. */
void relocation_command(struct shipped_job shipped, int index, struct strv *argv);

/* Adds the variables to `env`, and notes them among the job's defaults. */
void relocation_variables(struct shipped_job shipped, struct local_job *job, struct strv *env);

/* Whether `directory` has the very programs that were named relative to it. */
bool relocation_sees_programs(struct shipped_job shipped, const char *directory);

/* Gives it links to them. A script in `argv` is then called by its link, since many write beside
 * themselves. */
void relocation_link_programs(struct shipped_job shipped, const char *directory, struct strv *argv);

/* Where the host's glibc is too old, a script takes the place of each program, and starts it with
 * the shipped loader. So that works however it is started, and the host's own tools never meet the
 * shipped glibc. `path` is within the draft `root`, which is to become `final_root`. */
int relocation_wrap(const char *root, const char *final_root, const char *path, struct error *err);
char *relocation_wrapped_path(const char *path); /* where the program went; the caller frees it */

#endif
