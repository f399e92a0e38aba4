/* Removes what an attempt has left on this host before the next starts: the ranks' child processes
 * and shared memory. */
#ifndef MUSTER_KEEPER_RUN_LEFTOVERS_H
#define MUSTER_KEEPER_RUN_LEFTOVERS_H

#include "keeper/run/local_run.h"

/* To initialize one, set `run` and zero the rest. */
struct leftovers {
    struct local_run *run;
    struct event *kill_timer; /* while the children are being ended */
    double kill_pause;
};

/* Call this once all ranks have exited. The remaining descendants get SIGTERM, and SIGKILL after
 * `grace_ms`. */
void leftovers_end(struct leftovers *self, int grace_ms);
bool leftovers_have_ended(struct leftovers *self); /* true once for each leftovers_end() */

void leftovers_clear(struct leftovers *self); /* finishes the clean-up; safe to repeat */

#endif
