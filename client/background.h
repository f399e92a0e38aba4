/* --detach. muster forks at once. The child is an ordinary client until the HNP reports that the
 * ranks have started. It then sends its output to a record (record.h), and the parent exits. */
#ifndef MUSTER_CLIENT_BACKGROUND_H
#define MUSTER_CLIENT_BACKGROUND_H

#include "cli/options.h"
#include "client/receipts.h"
#include "client/record.h"

struct background {
    const struct options *options;
    int parent;   /* a pipe to the parent; -1 once the parent has been told to exit */
    double since; /* clock_seconds() at the fork */
    struct record record;
    struct error problem;      /* why output was lost; empty if none was */
    bool is_lost;              /* the HNP is gone, so the run has no status */
    struct record_files files; /* once there is a record; else each is -1 */

    /* Only for a run that is taken up again (recovery.h), which never leaves the terminal. */
    bool is_resumed;
    struct table received; /* see receipts_load() */
    int ranks_status;      /* from MSG_REMAINS, once no host can change it; else -1 */
};

/* Forks, and returns 0 in the child; the parent exits in here. Returns -1 if it fails before the
 * child exists. Borrows the options. */
int background_begin(struct background *background, const struct options *options,
                     struct error *err);

/* Creates the record, prints the id, redirects stdout and stderr to the record, and lets the parent
 * exit. No write to either may be in progress. */
int background_leave_terminal(struct background *background, const char *id, struct error *err);

/* Stores the status in the record, if there is one and the HNP was not lost, and closes it. */
void background_end(struct background *background, int status);

#endif
