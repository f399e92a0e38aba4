/* Sends the HNP what ranks change in one copy (copy.h), a generation at a time: every few seconds
 * while they run, and once more when no process is left. A thread makes each generation. The index
 * changes only when the HNP has confirmed that the generation is on its disk. */
#ifndef MUSTER_KEEPER_FILES_WRITE_BACK_H
#define MUSTER_KEEPER_FILES_WRITE_BACK_H

#include "keeper/files/copy.h"
#include "keeper/run/local_run.h"

enum run_activity {
    ACTIVITY_PAUSED,  /* the copy is being brought up to date, so no generation may begin */
    ACTIVITY_RUNNING, /* processes of the run may be writing */
    ACTIVITY_QUIET,   /* none is left, but more may come */
    ACTIVITY_ENDING,
    ACTIVITY_CUT_OFF /* nothing can be sent any more */
};

/* Borrows `copy`. Generations wait in `spool_folder` while ranks run; with NULL, none is made
 * then. */
struct write_back *write_back_create(struct local_run *run, struct copy *copy,
                                     const char *spool_folder);
void write_back_free(struct write_back *self); /* it must not be busy; accepts NULL */

void write_back_advance(struct write_back *self,
                        enum run_activity activity); /* after every event */
void write_back_note_ranks(struct write_back *self); /* which are about to start */

/* Replies to the MSG_FLUSH once a generation that begins from now on is over. */
void write_back_flush(struct write_back *self, int id);

bool write_back_is_busy(const struct write_back *self);    /* if not, others may use the copy */
bool write_back_is_home(const struct write_back *self);    /* all that ranks have written is */
bool write_back_is_over(const struct write_back *self);    /* nothing more will be sent */
int write_back_generations(const struct write_back *self); /* that the HNP has applied */

#endif
