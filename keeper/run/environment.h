/* A rank's environment, in layers: the host's, the run's, the program's, the job's, its own.
 * Where muster only suggests a setting, a user's own wins. */
#ifndef MUSTER_KEEPER_RUN_ENVIRONMENT_H
#define MUSTER_KEEPER_RUN_ENVIRONMENT_H

#include "keeper/run/local_run.h"

/* Whether a launcher sets NAME=value to tell one rank who and where it is. */
bool environment_is_rank_identity(const char *entry);

/* Fills in an empty `env`. */
void environment_of_run(struct strv *env, char *const *login, const struct run_message *run);

/* `prefix`, unless NULL, leads the search paths even where the program sets them. */
void environment_add_program(struct strv *env, const struct job_program *program,
                             const char *prefix);

void environment_add_job(struct strv *env, struct local_job *job, int program,
                         const char *directory);

/* Adds only those that differ from rank to rank; no other layer has these names. */
void environment_of_rank(struct strv *env, const struct local_job *job,
                         const struct plan_rank *rank);

/* Puts `first`, a list of paths, before those that the variable has. */
void environment_prepend(struct strv *env, const char *name, const char *first);

bool offers_pmi(enum pmi_offer offer);
bool offers_pmix(enum pmi_offer offer);

enum program_list {
    LIST_SIZES,
    LIST_FIRST_RANKS
};

/* A number for each program, as MPI_INFO_ENV has them: "1 4". The caller frees it. */
char *environment_list_programs(const struct job_message *job, enum program_list what);

#endif
