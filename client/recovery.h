/* The client's part of --fetch, and of --cancel for a run whose HNP is gone. It makes the options
 * for a new HNP out of the run's record, and afterwards completes that record. */
#ifndef MUSTER_CLIENT_RECOVERY_H
#define MUSTER_CLIENT_RECOVERY_H

#include "client/background.h"

struct recovery {
    struct options options; /* borrows from the user's, and from `remains` */
    struct background background;
    struct message remains;
    bool is_detached; /* the run was, so it has output and a status in its record */
    int lock;         /* on the record's folder */
};

/* Call recovery_clear() whatever the result. */
int recovery_begin(struct recovery *self, const struct options *asked, struct error *err);
int recovery_end(struct recovery *self, int status); /* takes and returns the command's status */
void recovery_clear(struct recovery *self);

#endif
