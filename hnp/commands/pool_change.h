/* --add-host and --remove-host for a run that is under way, from its user or from one of its ranks.
 * They change the hosts that its spawns and later attempts draw on. */
#ifndef MUSTER_HNP_COMMANDS_POOL_CHANGE_H
#define MUSTER_HNP_COMMANDS_POOL_CHANGE_H

#include "hnp/run/run.h"

/* Set the first group of fields, and zero the rest. The caller clears `claims` at the end. */
struct pool_change {
    const struct host
        *asker; /* of the rank that asks, which has a spawn's rights; NULL for the user */
    bool skips_unreachable; /* never for a rank, as only a login shows whether a host is the head */

    struct claims claims;
    double since;
    int status; /* once it is over; unless that is 0, `err` says why */
    struct error err;
};

/* `hosts` is a list as the user types it. All of it takes effect, or none. */
void pool_change_begin(struct pool_change *self, struct run *run, bool removes, const char *hosts);

/* Returns whether there is more to do. `run` is NULL once it is over. `client` is shown progress.
 */
bool pool_change_advance(struct pool_change *self, struct run *run, struct client_ref *client);

#endif
