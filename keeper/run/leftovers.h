/* Under --max-restarts, ends what a failed attempt has left on this host before the next starts:
 * the ranks' children and shared memory, and an earlier keeper of the run that has yet to notice
 * its lost link. */
#ifndef MUSTER_KEEPER_RUN_LEFTOVERS_H
#define MUSTER_KEEPER_RUN_LEFTOVERS_H

#include "keeper/run/local_run.h"

/* Zeroed but for `run`, it knows of none. */
struct leftovers {
    struct local_run *run;
    struct event *kill_timer; /* while the children are being ended */
    double kill_pause;

    char *address;            /* a socket's, which the run's keeper on this host holds */
    int listener;             /* with `address`; -1 while we do not hold it */
    struct event *old_keeper; /* a connection that ends with the keeper that does */
    void (*resume)(void *owner);
    void *owner;
};

/* Once all ranks have exited: the processes below us get SIGTERM, and SIGKILL after the grace. */
void leftovers_end(struct leftovers *self, int grace_ms);
bool leftovers_have_ended(struct leftovers *self); /* true once for each such call */

/* Makes this the run's keeper on the host of that name. An earlier one is ended, which holds up the
 * start until `resume` is called. Only the first call does anything. */
void leftovers_replace_keeper(struct leftovers *self, const char *host, void (*resume)(void *),
                              void *owner);

void leftovers_clear(struct leftovers *self);

#endif
