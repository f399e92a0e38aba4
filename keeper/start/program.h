/* Finds a program and its working directory on this host, builds its environment, and explains why
 * it cannot run. A function that can fail returns 0, or the exit status 126 or 127 with `err`
 * set. */
#ifndef MUSTER_KEEPER_START_PROGRAM_H
#define MUSTER_KEEPER_START_PROGRAM_H

#include "keeper/files/places.h"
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
    char *cwd, *path; /* those of `spec`, translated to this host's paths */
    struct shipped_job shipped;
    struct program_places places;
    char *directory;      /* set by program_find_directory(); "/" if that fails */
    char *file;           /* set by program_find_file() */
    enum linkage linkage; /* cached by program_linkage() */
    bool wants_terminal;  /* for its stdout; set by buffering_choose() */
};

void program_init(struct local_program *program, const struct local_run *run,
                  const struct job_program *spec);
void program_release(struct local_program *program); /* accepts a zeroed one */

int program_find_directory(struct local_program *program, struct error *err);

/* Searches, in order: for a relative name, the run's work directory (first the program's directory,
 * if it lies inside that); the program's `path`; PATH; the program's directory. */
int program_find_file(struct local_program *program, struct error *err);

/* Initializes the program, points it at shipped and preloaded files, finds its directory and file,
 * and adds the job's variables. */
int program_prepare(struct local_program *program, struct local_job *job, int index,
                    const struct receiver *receiver, struct error *err);

/* Adds a warning if the program starts in another directory than asked. Accepts a zeroed
 * program. */
void program_add_notes(const struct local_program *program, struct strv *notes);

enum linkage program_linkage(struct local_program *program); /* once its file is found */

/* Whether it is text with no "#!" line, which is for /bin/sh to run. */
bool program_is_bare_script(const struct local_program *program);

int program_explain_directory(const struct local_program *program, int error, struct error *err);
int program_explain_exec(const struct local_program *program, int error, struct error *err);

/* Runs ldd, and waits for it. Adds the paths of the program's libraries to `found`, and the names
 * of those that ldd cannot find to `missing`. */
void program_list_libraries(const struct local_program *program, struct strv *found,
                            struct strv *missing);

#endif
