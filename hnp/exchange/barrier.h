/* PMI's barrier over a whole job, and the keys and values that it makes visible. */
#ifndef MUSTER_HNP_EXCHANGE_BARRIER_H
#define MUSTER_HNP_EXCHANGE_BARRIER_H

#include "hnp/run/job.h"

/* A barrier's or fence's data is pushed to all hosts only if it is at most FENCE_PUSH_LIMIT bytes,
 * and all copies together at most FENCE_PUSH_BUDGET. docs/performance.md has the reason. */
enum {
    FENCE_PUSH_LIMIT = 1 << 20,
    FENCE_PUSH_BUDGET = 32 << 20
};

struct barrier {
    int entered;
    bool *has_entered; /* by rank */
    double since;
    struct text puts;         /* all the job's puts, as key NUL value NUL */
    size_t released, stored;  /* bytes of `puts` that are visible, and that are in `store` */
    struct table store;       /* key to value, for answering MSG_GET */
    struct shared_bytes *all; /* a copy of the released puts, once a host has wanted them */
    int *gets;                /* by host: MSG_GETs since the last release without data */
};

bool fence_is_pushed(size_t size, int host_count);

/* `barriers` maps job names to barriers, and owns each from first use until barrier_drop_job(). */
int barrier_enter(struct table *barriers, struct job *job, const struct message *message,
                  struct error *err);
void barrier_get(struct table *barriers, struct job *job, const struct message *message,
                 struct asker asker);

/* The job's barrier if some of its ranks wait in it, or else NULL. */
const struct barrier *barrier_find_open(const struct table *barriers, const struct job *job);

void barrier_rank_gone(const struct table *barriers, struct job *job, int rank);
void barrier_drop_job(struct table *barriers, const struct job *job);

#endif
