/* PMI's barrier over a whole job, and the puts that it makes visible. */
#ifndef MUSTER_HNP_CORE_BARRIER_H
#define MUSTER_HNP_CORE_BARRIER_H

#include "hnp/core/state.h"

/* A fence's data goes to every host unasked up to this much for one host, and for all together.
 * docs/performance.md has the measurement. */
enum {
    FENCE_PUSH_LIMIT = 1 << 20,
    FENCE_PUSH_BUDGET = 32 << 20
};

bool fence_is_pushed(size_t size, int host_count);

int barrier_enter(struct job *job, const struct message *message, struct error *err);
void barrier_get(struct job *job, int rank, const struct keys_message *request,
                 struct asker *asker);
void barrier_rank_gone(struct job *job, int rank);
void barrier_free(struct barrier *barrier);

#endif
