/* PMIx's collectives: fence, connect, disconnect and groups. Each host enters once for all its
 * members, which may belong to any jobs of any runs. */
#ifndef MUSTER_HNP_EXCHANGE_COLLECTIVE_H
#define MUSTER_HNP_EXCHANGE_COLLECTIVE_H

#include "hnp/run/job.h"

struct participant {
    int run, host;             /* the sort key */
    struct keeper_ref *keeper; /* NULL once it is gone */
    bool entered;
    int id; /* of its request */
};

struct collective {
    TAILQ_ENTRY(collective) siblings;
    struct collectives *list;
    struct message identity; /* kind, group and members; equal ones match in order */
    struct participant *participants;
    int participant_count, entered;
    bool survives;     /* --with-ft: a member's death fails the call, and not the run */
    bool lacks_member; /* a member has died: it fails once the living have entered */
    struct text data;
    double since;
};

/* Owns the open collectives of all runs. */
struct collectives {
    const struct table *all_jobs;
    TAILQ_HEAD(, collective) open;
    int last_context_id;
};

void collectives_init(struct collectives *list, const struct table *all_jobs);
int collectives_enter(struct collectives *list, struct asker asker, const struct message *message,
                      struct error *err);
void collectives_rank_gone(struct collectives *list, struct job *job, int rank);
void collectives_drop_keeper(struct collectives *list, const struct keeper_ref *keeper);

const char *collective_kind_name(const struct collective *collective);

#endif
