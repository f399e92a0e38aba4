/* Everything that ranks ask of each other through the HNP, for all runs: barriers, collectives,
 * each other's data, and published names. */
#ifndef MUSTER_HNP_EXCHANGE_EXCHANGE_H
#define MUSTER_HNP_EXCHANGE_EXCHANGE_H

#include "hnp/exchange/barrier.h"
#include "hnp/exchange/collective.h"
#include "hnp/exchange/modex.h"
#include "hnp/exchange/names.h"

struct exchange {
    struct table barriers;
    struct collectives collectives;
    struct modex modex;
    struct names names;
};

void exchange_init(struct exchange *exchange, const struct table *all_jobs);

/* Both fail or drop the open operations that involve the rank or keeper. */
void exchange_rank_gone(struct exchange *exchange, struct job *job, int rank);
void exchange_drop_keeper(struct exchange *exchange, struct keeper_ref *keeper);

#endif
