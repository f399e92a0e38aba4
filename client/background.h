/* --detach. The command forks at once. Its child is a plain run until the HNP says that the ranks
 * are under way; it then leaves the terminal for a record, and the command returns. */
#ifndef MUSTER_CLIENT_BACKGROUND_H
#define MUSTER_CLIENT_BACKGROUND_H

#include "cli/options.h"
#include "client/record.h"

struct background {
    const struct options *options;
    int parent; /* a pipe; -1 once it has been told to return */
    double since;
    struct record record;
    struct error problem; /* why output was lost; empty if none was */
    bool is_lost;         /* the HNP is gone, so the run has no status */
};

/* Returns only in the child, or if there can be none. Borrows the options. */
int background_begin(struct background *background, const struct options *options,
                     struct error *err);

/* Prints the id, and points stdout and stderr at the record. Nothing may be writing to them. */
int background_leave_terminal(struct background *background, const char *id, struct error *err);

void background_end(struct background *background, int status);

#endif
