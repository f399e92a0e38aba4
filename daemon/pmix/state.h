/* What the two halves of the PMIx host share: host.c starts the server and keeps it told of jobs;
 * requests.c carries its upcalls to the HNP, and the HNP's fetches to it. */
#ifndef MUSTER_DAEMON_PMIX_STATE_H
#define MUSTER_DAEMON_PMIX_STATE_H

#include "daemon/pmix/host.h"
#include "daemon/pmix/library.h"
#include "daemon/pmix/upcalls.h"

/* libpmix 4 calls select(), which ends at descriptor 1023, on what it opens as it starts. */
enum {
    LOW_DESCRIPTORS = 16
};

struct pmix_host {
    struct keeper *keeper;
    char *name;                    /* of the server's own namespace */
    char *hostname;                /* from the first plan */
    int reserved[LOW_DESCRIPTORS]; /* held until the library starts */
    struct relay *relay;

    bool loaded, started;
    struct pmix_library library;
    int port; /* libpmix's own */

    TAILQ_HEAD(, upcall) asked; /* awaiting the HNP's reply */
    TAILQ_HEAD(, fetch) fetches;
    const char *dropping; /* a job whose fetches libpmix has just forgotten */
};

/* Tells libpmix of the jobs that it does not know yet. */
int host_register_jobs(struct pmix_host *host, bool foreign_too, struct error *err);

void requests_take_upcalls(struct pmix_host *host);

/* Hands libpmix the fetches that came before it had started. */
void requests_resume(struct pmix_host *host);

/* Fails the fetches, in both directions, of a job that has ended. */
void requests_abandon(struct pmix_host *host, const struct local_job *job);

#endif
