/* Rewrites a shipped program's command and environment to use the copies of its files on this
 * host. */
#ifndef MUSTER_KEEPER_FILES_RELOCATION_H
#define MUSTER_KEEPER_FILES_RELOCATION_H

#include "keeper/run/local_run.h"

/* A job's MSG_OFFER, and the directory under which its shipped files lie. All of it is borrowed. */
struct shipped_job {
    const struct offer_message *offer;
    const char *root;
    const struct directory_paths *directory; /* NULL unless the program starts in the user's */
};

/* Replaces `argv` with the command of program number `index`, with shipped paths under the root.
 * Those that lead into the user's directory stay the head's, for paths.h to translate. */
void relocation_command(struct shipped_job shipped, int index, struct strv *argv);

/* The command and the variables of a tool of muster's own, such as sshfs. */
void relocation_tool(struct shipped_job shipped, struct strv *argv, struct strv *env);

/* Points the search paths in `env` at the shipped files, and records them in job->defaults. */
void relocation_variables(struct shipped_job shipped, struct local_job *job, struct strv *env);

/* Makes symbolic links in `directory` from the programs' relative paths to the shipped copies. A
 * script in `argv` is then called by its link, since many scripts write files beside themselves. */
void relocation_link_programs(struct shipped_job shipped, const char *directory, struct strv *argv);

#endif
