/* Passes libpmix's requests (fence, spawn, publish, ...) on to the HNP, and asks libpmix for the
 * modex data that other hosts want. */
#ifndef MUSTER_KEEPER_PMIX_REQUESTS_H
#define MUSTER_KEEPER_PMIX_REQUESTS_H

#include "keeper/pmix/library.h"
#include "keeper/run/local_run.h"

/* Tells libpmix of new jobs, before it gets a reply that may name them. */
typedef int jobs_registrar(void *owner, struct error *err);

/* Needs no destructor: its lists are empty once requests_abandon() has been called for every
 * job. */
struct pmix_requests {
    struct local_run *run;
    jobs_registrar *register_jobs;
    void *owner;
    const struct pmix_library *library; /* NULL until it has started */
    TAILQ_HEAD(, upcall) asked;         /* awaiting the HNP's reply */
    TAILQ_HEAD(, modex_wait) waits;
};

void pmix_requests_init(struct pmix_requests *self, struct local_run *run,
                        jobs_registrar *register_jobs, void *owner);

/* Hands libpmix the modex requests that came before it had started. */
void requests_start(struct pmix_requests *self, const struct pmix_library *library);

/* Handles all queued upcalls. `dropped` is NULL, or the name of a job that has just been
 * deregistered; requests for that job's modex data are then freed without an answer. */
void requests_take_upcalls(struct pmix_requests *self, const char *dropped);

/* Answers the HNP's MSG_FETCH, once the rank has committed its data. */
void requests_modex(struct pmix_requests *self, int id, const struct member *owner);
void requests_finish_rank(struct pmix_requests *self, const struct local_rank *rank);

/* Fails the modex requests, in both directions, of a job that has ended. */
void requests_abandon(struct pmix_requests *self, const struct local_job *job);

#endif
