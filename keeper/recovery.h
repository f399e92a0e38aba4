/* Answers MSG_RECOVER: deals with an earlier keeper of the run on this host, which has lost its
 * link or its HNP, and with the output and the results that it has left. */
#ifndef MUSTER_KEEPER_RECOVERY_H
#define MUSTER_KEEPER_RECOVERY_H

#include "keeper/files/directory.h"
#include "keeper/stdio/output.h"

/* Set the first group of fields, and zero the rest. */
struct predecessor {
    struct local_run *run;
    struct output_pipes *output;
    struct run_directory *directory; /* or NULL */

    struct message request;
    struct event *exit; /* connected to the earlier keeper until that exits; else NULL */
    bool had_ranks;     /* it was there, and had not stored their end */
    bool is_fetching;   /* its output and results are on their way, as those of one plan would be */
    char *spool;        /* that is being sent; or NULL */
};

void predecessor_take_request(struct predecessor *self, const struct message *request);
void predecessor_clear(struct predecessor *self);

#endif
