/* PMIx's data on demand: one host's request for a rank's data, relayed to the host that has it. */
#ifndef MUSTER_HNP_CORE_FETCH_H
#define MUSTER_HNP_CORE_FETCH_H

#include "hnp/core/state.h"

struct fetch {
    TAILQ_ENTRY(fetch) siblings;
    struct asker asker;
    struct post *owner;
    int id;        /* of our request to the owner */
    int job, rank; /* in the owner's run */
    double since;
};

void fetch_start(struct asker asker, const struct member *target);

/* Passes on the owner's reply. One to a request that has already failed is dropped. */
void fetch_answered(struct post *owner, const struct message *reply);

void fetches_rank_gone(struct job *job, int rank);
void fetches_drop_post(struct post *post);

#endif
