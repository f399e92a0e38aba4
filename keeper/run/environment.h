/* Builds a rank's environment in layers, each overriding the last: the host's login, the run, the
 * program, the job, the rank. A default (local_job_set_default) never replaces a user's value. */
#ifndef MUSTER_KEEPER_RUN_ENVIRONMENT_H
#define MUSTER_KEEPER_RUN_ENVIRONMENT_H

#include "keeper/run/local_run.h"

/* Whether the NAME=value is one by which a launcher tells a rank its identity or its server. Such a
 * variable must not be inherited from an enclosing run. */
bool environment_is_rank_identity(const char *entry);

/* Fills in an empty `env`. */
void environment_of_run(struct strv *env, char *const *login, const struct run_message *run);

/* Unless `prefix` is NULL, its bin and lib go first in PATH and LD_LIBRARY_PATH, even where the
 * program sets those. */
void environment_add_program(struct strv *env, const struct job_program *program,
                             const char *prefix);

void environment_add_job(struct strv *env, struct local_job *job, int program,
                         const char *directory);

/* Adds the variables that differ from rank to rank. environment_add_job() unsets these names, so
 * the two lists can simply be concatenated. */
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
