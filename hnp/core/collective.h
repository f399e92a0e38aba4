/* PMIx's collectives: fence, connect, disconnect and groups. Each host enters once for all its
 * members, which may belong to any jobs of any runs. The head owns the open ones. */
#ifndef MUSTER_HNP_CORE_COLLECTIVE_H
#define MUSTER_HNP_CORE_COLLECTIVE_H

#include "hnp/core/state.h"

struct party {
    struct post *post; /* NULL once it is gone */
    bool entered;
    int id; /* of its request */
};

struct collective {
    TAILQ_ENTRY(collective) siblings;
    struct message identity; /* kind, group and members; equal ones are told apart by their order */
    struct party *parties;
    int party_count, entered;
    struct text data;
    double since;
};

int collective_enter(struct asker asker, const struct message *message, struct error *err);
void collectives_rank_gone(struct job *job, int rank);
void collectives_drop_post(struct post *post);

const char *collective_kind_name(const struct collective *collective);

#endif
