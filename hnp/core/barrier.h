/* PMI's barrier over a whole job, and the puts that it makes visible. */
#ifndef MUSTER_HNP_CORE_BARRIER_H
#define MUSTER_HNP_CORE_BARRIER_H

#include "hnp/core/state.h"

/* A fence with more data than this is not sent to every host: each asks for what its ranks need.
 * docs/performance.md has the measurement. */
enum {
    FENCE_PUSH_LIMIT = 1 << 20
};

int barrier_enter(struct job *job, const struct message *message, struct error *err);
void barrier_get(struct job *job, const struct strv *keys, struct asker *asker);
void barrier_rank_gone(struct job *job, int rank);
void barrier_free(struct barrier *barrier);

#endif
