/* What a run has left on its hosts with keepers that were lost: ranks, spooled output and results.
 * A later keeper of the run there deals with that. What is still left is told to the client, for
 * the record by which --fetch and --cancel take the run up again (hnp/launch/recovery.h). */
#ifndef MUSTER_HNP_RUN_REMAINS_H
#define MUSTER_HNP_RUN_REMAINS_H

#include "hnp/hosts/claims.h"
#include "hnp/keepers/keeper_ref.h"

struct run;

/* As in struct host_remains, but it owns the strings. */
struct left_on_host {
    struct run *run;
    struct host *host;
    char *work, *spool, *link_socket;
    bool may_run;
    bool is_replaced; /* a later attempt has started, so nothing of this comes home */
};

/* The run owns it. Zeroed is empty. */
struct run_remains {
    struct left_on_host **by_host; /* by the host's index; NULL where nothing is left */
    int size;
    long told_changes;   /* `keeper_set.changes` at the last MSG_REMAINS */
    double next_telling; /* the earliest time for another */
    long visited_at;     /* `host_news.pool_changes` at the last look for hosts that are back */

    /* Only for a run that is taken up again. */
    struct claims claims;
    bool has_claimed, has_asked;
    int status; /* as in struct remains_message */
};

struct left_on_host *remains_on(struct run *run, struct host *host); /* made if there is none */
void remains_forget(struct left_on_host *left);                      /* and frees it */
void remains_note(struct run *run, const struct keeper_ref *keeper, bool has_left_in_order);
void remains_note_attempt(struct run *run); /* whose plans are being sent */

/* Sends the keeper MSG_RECOVER. The handler gets `left`. */
void remains_ask(struct left_on_host *left, struct keeper_ref *keeper, enum recovery_kind kind,
                 reply_handler *handle);

/* As keepers_open(). If the run restarts, a new keeper first ends its lost predecessor. */
void remains_open_keeper(struct run *run, struct host *host);

/* Call once a turn. Clears the hosts that are back of replaced attempts, and keeps a detached run's
 * record up to date. */
void remains_advance(struct run *run);

void remains_finish(struct run *run); /* tells the client what is left for good, and frees all */

#endif
