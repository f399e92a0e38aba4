/* Judges the versions that merge.h has set aside. That waits for the end of an attempt, because
 * hosts that write the same bytes to a path do not send them at the same time. This waits for the
 * disk, so call it off the event loop. */
#ifndef MUSTER_SHIP_MIRROR_CONFLICTS_H
#define MUSTER_SHIP_MIRROR_CONFLICTS_H

#include "ship/mirror/home.h"

/* Adds the paths that `host` has put at home and that ranks there have since overwritten. The host
 * must send them again, so that its versions are kept too. */
void conflicts_find_overwritten(struct home *home, const char *host, struct strv *paths);

/* Removes the versions that equal those at home, and forgets all. Adds lines for the user about the
 * others. Returns whether the run fails for that, as when two hosts wrote different bytes to one
 * path. */
bool conflicts_settle(struct home *home, struct strv *lines);

#endif
