/* What the text and the JSON forms of the status have in common. */
#ifndef MUSTER_HNP_REPORT_FACTS_H
#define MUSTER_HNP_REPORT_FACTS_H

#include "hnp/exchange/exchange.h"

const char *host_state_name(const struct host *host);
const char *rank_state_name(enum rank_state state);
const char *job_state_name(const struct job *job);
const struct strv *job_argv(const struct job *job); /* of its first program */

bool host_is_shown(const struct host *host);
int host_slots(const struct host *host, const struct requests *requests); /* 0 while unknown */

bool run_has_host(const struct run *run,
                  const struct host *host); /* in its pool, or with its ranks */
int run_free_slots(const struct run *run, const struct host *host);
int run_size(const struct run *run); /* of its first job; 0 while it has none that is mapped */

struct size_range {
    int least, most;
};
struct size_range run_size_range(const struct run *run); /* of a job with -n MIN:MAX */

/* These append to a list that the caller frees. */
void ranks_in_state(const struct job *job, enum rank_state state, struct ints *ranks);
void ranks_awaited_in_init(const struct job *job, struct ints *ranks);
void ranks_at_barrier(const struct job *job, const struct barrier *barrier, bool entered,
                      struct ints *ranks);
void collective_hosts(const struct collective *collective, bool entered, struct strv *hosts);

/* For how long ranks, or else a spawn's parent, have waited for other ranks to call MPI_Init. */
double seconds_in_init(const struct job *job);

bool collective_involves(const struct collective *collective, const struct run *run);

#endif
