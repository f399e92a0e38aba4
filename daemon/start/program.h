/* Finds a program and its working directory on this node, and words the reasons that it cannot
 * run. The functions that can fail return 0, or the exit status 126 or 127 with a sentence. */
#ifndef MUSTER_DAEMON_START_PROGRAM_H
#define MUSTER_DAEMON_START_PROGRAM_H

#include "daemon/keeper.h"

struct program {
    const struct job_program *program;
    struct strv env;
    char *directory; /* set by program_find_directory(), even when it fails */
    char *file;      /* set by program_find_file() */
};

void program_init(struct program *program, const struct keeper *keeper,
                  const struct job_program *app);
void program_release(struct program *program); /* accepts a zeroed one */

int program_find_directory(struct program *program, struct keeper *keeper, struct error *err);

/* Looks among the preloaded files, on the program's own path, on PATH, and in the directory. */
int program_find_file(struct program *program, const struct keeper *keeper, struct error *err);

/* Whether it is text with no "#!" line, which is for /bin/sh to run. */
bool program_is_bare_script(const struct program *program);

int program_explain_directory(const struct program *program, int error, struct error *err);
int program_explain_exec(const struct program *program, int error, struct error *err);

/* Asks ldd. Adds the paths of the libraries it needs to `found`, and the names of the others to
 * `missing`. */
void program_list_libraries(const struct program *program, const struct node *node,
                            struct strv *found, struct strv *missing);

#endif
