/* The hosts that a job may use and their free slots, as the mapper wants them. */
#ifndef MUSTER_HNP_LAUNCH_POOL_H
#define MUSTER_HNP_LAUNCH_POOL_H

#include "hnp/run/job.h"

struct pool {
    struct pool_host *items;
    struct host **hosts;
    struct devices *devices; /* as the run may use them; NULL unless the job wants GPUs */
    int count;
};

enum outlook {
    OUTLOOK_NOW,
    OUTLOOK_IDLE,     /* once all ranks have exited that can; a spawn's parents cannot */
    OUTLOOK_REPAIRED, /* and a standing cluster's lost hosts are back */
};

void pool_init(struct pool *pool, const struct job *job, enum outlook outlook);
void pool_clear(struct pool *pool);

#endif
