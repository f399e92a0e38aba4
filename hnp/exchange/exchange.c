#include "hnp/exchange/exchange.h"

void exchange_init(struct exchange *exchange, const struct table *all_jobs)
{
    collectives_init(&exchange->collectives, all_jobs);
    modex_init(&exchange->modex, all_jobs);
    names_init(&exchange->names);
}

void exchange_rank_gone(struct exchange *exchange, struct job *job, int rank)
{
    barrier_rank_gone(&exchange->barriers, job, rank);
    collectives_rank_gone(&exchange->collectives, job, rank);
    modex_rank_gone(&exchange->modex, job, rank);
    names_rank_gone(&exchange->names, job, rank);
}

void exchange_drop_keeper(struct exchange *exchange, struct keeper_ref *keeper)
{
    collectives_drop_keeper(&exchange->collectives, keeper);
    modex_drop_keeper(&exchange->modex, keeper);
    names_drop_keeper(&exchange->names, keeper);
}
