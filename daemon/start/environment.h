/* The variables of a rank, in layers: the node's, the run's, the program's, the job's, its own.
 * Where muster only suggests a setting, a user's own wins. No I/O. */
#ifndef MUSTER_DAEMON_START_ENVIRONMENT_H
#define MUSTER_DAEMON_START_ENVIRONMENT_H

#include "transport/protocol/message.h"

/* Whether a launcher sets NAME=value to tell one rank who and where it is. */
bool environment_is_launchers(const char *entry);

/* Fills in an empty `env`. */
void environment_of_run(struct strv *env, char *const *login, const struct run_message *run);

/* `prefix`, unless NULL, leads the search paths even where the program sets them. */
void environment_add_app(struct strv *env, const struct job_program *app, const char *prefix);

struct job_facts {
    const struct run_message *run;
    const struct job_message *spec;
    const struct plan_message *plan;
    const char *shared_memory; /* optional: the directory for Open MPI's segments */
};

/* Each suggestion that is taken up is also put in `defaults`. */
void environment_add_job(struct strv *env, const struct job_facts *facts, struct strv *defaults);

/* Adds only those that differ from rank to rank; no other layer has these names. */
void environment_of_rank(struct strv *env, enum pmi_offer offer, const struct plan_rank *proc);

bool offers_pmi(enum pmi_offer offer);
bool offers_pmix(enum pmi_offer offer);

#endif
