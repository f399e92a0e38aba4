/* PMI's barrier over a whole job, and the keys and values that it makes visible. */
#ifndef MUSTER_HNP_EXCHANGE_BARRIER_H
#define MUSTER_HNP_EXCHANGE_BARRIER_H

#include "hnp/run/job.h"

/* A fence's data goes to every host unasked up to this much for one host, and for all together.
 * docs/performance.md has the reason. */
enum {
    FENCE_PUSH_LIMIT = 1 << 20,
    FENCE_PUSH_BUDGET = 32 << 20
};

struct barrier {
    int entered;
    bool *has_entered; /* by rank */
    double since;
    struct text puts;         /* all of them, in order */
    size_t released, stored;  /* how many bytes of those are visible, and are in the store */
    struct table store;       /* for hosts that have to ask */
    struct shared_bytes *all; /* a copy of the released puts, once a host has wanted them */
    int *gets;                /* by host: requests for keys since they were last withheld */
};

bool fence_is_pushed(size_t size, int host_count);

/* `barriers` is by job name. A job is in it from its first use of PMI until barrier_drop_job(). */
int barrier_enter(struct table *barriers, struct job *job, const struct message *message,
                  struct error *err);
void barrier_get(struct table *barriers, struct job *job, const struct message *message,
                 struct asker asker);

/* NULL unless some of the job's ranks wait in it. */
const struct barrier *barrier_find_open(const struct table *barriers, const struct job *job);

void barrier_rank_gone(const struct table *barriers, struct job *job, int rank);
void barrier_drop_job(struct table *barriers, const struct job *job);

#endif
