/* Serves PMIx to the ranks on this host, using libpmix's server. The server starts when the first
 * rank connects to the proxy (proxy.h), or, under --pmi pmix without --with-ft, before any rank
 * starts. */
#ifndef MUSTER_KEEPER_PMIX_SERVICE_H
#define MUSTER_KEEPER_PMIX_SERVICE_H

#include "keeper/pmix/requests.h"
#include "keeper/start/program.h"

struct pmix_service *pmix_service_create(struct local_run *run);
bool pmix_service_is_started(const struct pmix_service *self);
void pmix_service_free(struct pmix_service *self); /* only if libpmix is not loaded; accepts NULL */

/* Call this before starting the ranks of `job` that run `program`. Opens the proxy, and registers
 * the job if the server is running. */
int pmix_service_prepare(struct pmix_service *self, struct local_job *job,
                         const struct local_program *program, struct error *err);

/* Adds the variables that lead the rank to the server. */
void pmix_service_add_variables(struct pmix_service *self, const struct local_rank *rank,
                                struct strv *env);

struct pmix_requests *pmix_service_requests(struct pmix_service *self);
bool pmix_service_knows(const struct pmix_service *self, const struct local_job *job);
void pmix_service_forget(struct pmix_service *self, struct local_job *job);
void pmix_service_announce(struct pmix_service *self, const struct death_message *death);

/* At the end of the run: deregisters every job, so that libpmix deletes the files that the ranks
 * registered for cleanup. */
void pmix_service_end(struct pmix_service *self);

#endif
