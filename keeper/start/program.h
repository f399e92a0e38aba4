/* Finds a program and its working directory on this host, and words the reasons that it cannot
 * run. The functions that can fail return 0, or the exit status 126 or 127 with a sentence. */
#ifndef MUSTER_KEEPER_START_PROGRAM_H
#define MUSTER_KEEPER_START_PROGRAM_H

#include "keeper/files/receiver.h"
#include "keeper/run/local_run.h"

enum linkage {
    LINKAGE_UNREAD,
    LINKAGE_LIBC_ONLY, /* as for elf_is_self_contained() */
    LINKAGE_MPI,
    LINKAGE_OTHER /* also any script */
};

struct local_program {
    const struct local_run *run;
    const struct job_program *spec;
    struct strv argv, env;
    char *cwd, *path; /* the spec's, as this host spells them */
    struct shipped_job shipped;
    char *directory;      /* set by program_find_directory(); "/" if that fails */
    char *file;           /* set by program_find_file() */
    enum linkage linkage; /* cached by program_linkage() */
    bool wants_terminal;  /* for its stdout; set by buffering_choose() */
};

void program_init(struct local_program *program, const struct local_run *run,
                  const struct job_program *spec);
void program_release(struct local_program *program); /* accepts a zeroed one */

int program_find_directory(struct local_program *program, struct error *err);

/* Looks among the preloaded files if its name is relative (first in its directory, if that is one
 * of theirs), on the program's own path, on PATH, and in the directory. */
int program_find_file(struct local_program *program, struct error *err);

/* The three calls above, and the job's variables. */
int program_prepare(struct local_program *program, struct local_job *job, int index,
                    const struct receiver *receiver, struct error *err);

/* Adds a sentence if its ranks start in another directory than asked. Accepts a zeroed one. */
void program_add_notes(const struct local_program *program, struct strv *notes);

enum linkage program_linkage(struct local_program *program); /* once its file is found */

/* Whether it is text with no "#!" line, which is for /bin/sh to run. */
bool program_is_bare_script(const struct local_program *program);

int program_explain_directory(const struct local_program *program, int error, struct error *err);
int program_explain_exec(const struct local_program *program, int error, struct error *err);

/* Asks ldd. Adds the paths of the libraries it needs to `found`, and the names of the others to
 * `missing`. */
void program_list_libraries(const struct local_program *program, struct strv *found,
                            struct strv *missing);

#endif
