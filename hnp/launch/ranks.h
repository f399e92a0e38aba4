/* Handles ranks' starts, exits, aborts and losses, and decides what each means for the job and
 * run. */
#ifndef MUSTER_HNP_LAUNCH_RANKS_H
#define MUSTER_HNP_LAUNCH_RANKS_H

#include "hnp/exchange/exchange.h"

/* The handler for plan_send(). */
void ranks_take_plan_reply(void *job_host, const struct message *reply);

/* These handle a keeper's message. The caller has checked that the rank is on that keeper's
 * host. */
void rank_changed(struct job *job, struct exchange *exchange, int rank,
                  const struct rank_message *change);
void rank_aborted(struct job *job, int rank, const struct abort_message *abort);

/* Ends the job's ranks on a host that is gone. */
void ranks_lose_host(struct job *job, struct exchange *exchange, struct host *host,
                     const char *why);

/* Ends the ranks of a job whose plans were never sent. */
void ranks_cancel(struct job *job);

#endif
