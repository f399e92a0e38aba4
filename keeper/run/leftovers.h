/* Under --max-restarts, removes what a failed attempt has left on this host before the next starts:
 * the ranks' child processes and shared memory, and an earlier keeper of the run that has yet to
 * notice that its link was lost. */
#ifndef MUSTER_KEEPER_RUN_LEFTOVERS_H
#define MUSTER_KEEPER_RUN_LEFTOVERS_H

#include "keeper/run/local_run.h"

/* To initialize one, set `run` and zero the rest. */
struct leftovers {
    struct local_run *run;
    struct event *kill_timer; /* while the children are being ended */
    double kill_pause;

    char *address; /* of the abstract socket on which the run's keeper on this host listens */
    int listener;  /* valid once `address` is set; -1 unless this keeper is listening */
    struct event *old_keeper; /* connected to an earlier keeper until that exits; else NULL */
    void (*resume)(void *owner);
    void *owner;
};

/* Call this once all ranks have exited. The remaining descendants get SIGTERM, and SIGKILL after
 * `grace_ms`. */
void leftovers_end(struct leftovers *self, int grace_ms);
bool leftovers_have_ended(struct leftovers *self); /* true once for each leftovers_end() */

/* Makes this process the run's only keeper on `host`. If there is an earlier keeper, sends it
 * SIGTERM and calls `resume` once it has exited; no rank may start while `old_keeper` is set. Later
 * calls only finish the clean-up that leftovers_end() began. */
void leftovers_replace_keeper(struct leftovers *self, const char *host, void (*resume)(void *),
                              void *owner);

void leftovers_clear(struct leftovers *self);

#endif
