/* Builds the mapper's input: the hosts that a job may use, and their free slots. */
#ifndef MUSTER_HNP_LAUNCH_POOL_H
#define MUSTER_HNP_LAUNCH_POOL_H

#include "hnp/run/job.h"

struct pool {
    struct pool_host *items;
    struct host **hosts;
    struct devices *devices; /* as the run may use them; NULL unless the job wants GPUs */
    int *lent;               /* how many of each host's free slots exist only for this job */
    int count;
};

/* Flags for what-if pools. Each assumes something that is not true now. */
enum outlook {
    OUTLOOK_NOW = 0,
    OUTLOOK_IDLE = 1,     /* all ranks have exited, except a spawn's parent job */
    OUTLOOK_REPAIRED = 2, /* lost and silent hosts are back */
    OUTLOOK_GRANTED = 4,  /* the run's spawns that are starting have added their slots */
    OUTLOOK_GENEROUS = 8, /* an add-host name without a count gets a slot for each CPU */
    OUTLOOK_RESTARTED =
        16, /* the run's ranks are gone, and what its spawns have changed is undone */
};

void pool_init(struct pool *pool, const struct job *job, enum outlook outlook);
void pool_clear(struct pool *pool);

#endif
