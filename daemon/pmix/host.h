/* Serves PMIx to a run's ranks on this node, as the host of libpmix's server. The library starts
 * when the first rank connects to the relay or, if PMIx alone is on offer, before any is started.
 */
#ifndef MUSTER_DAEMON_PMIX_HOST_H
#define MUSTER_DAEMON_PMIX_HOST_H

#include "daemon/job.h"
#include "daemon/start/program.h"

struct pmix_host *pmix_host_create(struct keeper *keeper);
bool pmix_host_is_started(const struct pmix_host *host);
void pmix_host_free(struct pmix_host *host); /* only if it never started; accepts NULL */

/* Gets ready for ranks of `job` that run `program`. */
int pmix_host_invite(struct pmix_host *host, struct local_job *job, const struct program *program,
                     struct error *err);

/* Adds the variables that lead the rank to the server. */
void pmix_host_direct(struct pmix_host *host, const struct rank *rank, struct strv *env);

/* Answers the HNP's MSG_FETCH, once the rank has committed its data. */
void pmix_host_fetch(struct pmix_host *host, int id, const struct member *owner);

/* For a rank that has exited: passes on its last words. */
void pmix_host_finish_rank(struct pmix_host *host, const struct rank *rank);

void pmix_host_forget(struct pmix_host *host, struct local_job *job);

/* At the end of the run: forgets every job, which has libpmix delete the files they registered. */
void pmix_host_settle(struct pmix_host *host);

#endif
