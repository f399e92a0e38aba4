/* The one account of slots and cores. A job is charged when it is mapped, and each rank is
 * released once, when it exits or is lost. */
#ifndef MUSTER_HNP_CORE_LEDGER_H
#define MUSTER_HNP_CORE_LEDGER_H

#include "hnp/core/state.h"

/* The hosts that a job may use, as the mapper wants them. The caller frees it with pool_free(). */
struct pool {
    struct pool_host *hosts;
    struct node **nodes;
    int count;
};

enum outlook {
    OUTLOOK_NOW,
    OUTLOOK_IDLE,     /* once all ranks have exited that can; a spawn's parents cannot */
    OUTLOOK_REPAIRED, /* and a standing cluster's lost hosts are back */
};

void ledger_pool(struct job *job, enum outlook outlook, struct pool *pool);
void pool_free(struct pool *pool);

void ledger_charge(struct job *job);
void ledger_release(struct job *job, int rank);

/* Makes the hosts and slots that the job brought its run's for good. */
void ledger_grant_claims(struct job *job);

#endif
