/* PMIx's direct modex: one host's request for a rank's data, passed to the host that has it. Under
 * --with-ft the HNP keeps a copy, since Open MPI crashes or hangs if it first needs a rank's
 * address after that rank's death. */
#ifndef MUSTER_HNP_EXCHANGE_MODEX_H
#define MUSTER_HNP_EXCHANGE_MODEX_H

#include "hnp/run/job.h"

struct fetch {
    TAILQ_ENTRY(fetch) siblings;
    struct modex *modex;
    struct asker asker;
    struct call call;      /* to the keeper that has the rank */
    const struct run *run; /* the rank's */
    int job, rank;
    double since;
};

/* Owns the unanswered requests. */
struct modex {
    const struct table *all_jobs;
    TAILQ_HEAD(, fetch) fetches; /* only keepers' requests, not the HNP's own for a copy */
    TAILQ_HEAD(, rank_copy) copies;
    struct table copies_by_rank;
};

void modex_init(struct modex *modex, const struct table *all_jobs);
void modex_fetch(struct modex *modex, struct asker asker, const struct member *target);
void modex_rank_connected(struct modex *modex, const struct job *job, int rank);

void modex_rank_gone(struct modex *modex, const struct job *job, int rank);
void modex_drop_keeper(struct modex *modex, const struct keeper_ref *keeper);
void modex_drop_run(struct modex *modex, const struct run *run);

#endif
