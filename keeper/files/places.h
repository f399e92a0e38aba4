/* Makes the head's absolute paths of shipped places work for a program on this host: shows the
 * places there if the host allows it, and leads the program's variables, arguments and shell script
 * into the tree. */
#ifndef MUSTER_KEEPER_FILES_PLACES_H
#define MUSTER_KEEPER_FILES_PLACES_H

#include "keeper/files/relocation.h"

/* Zero it first. */
struct program_places {
    struct strv paths;
    bool are_shown; /* each at its path, and the home directory is at the head's too */
};

/* Call this before relocation_variables(), and the next after it. */
void places_begin(struct program_places *self, struct shipped_job shipped, struct local_job *job,
                  struct strv *env);
void places_lead_arguments(const struct program_places *self, struct shipped_job shipped,
                           const struct strv *env, struct strv *argv);

/* If the command runs a shell script that must change, has it run a changed copy under the script's
 * own name. A relative path is seen from $PWD of `env`. */
void places_lead_script(const struct program_places *self, struct shipped_job shipped,
                        struct run_files *files, const struct strv *env, struct strv *argv);

#endif
