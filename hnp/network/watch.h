/* Decides when a run's hosts are tried for whether they reach each other: once each, a moment after
 * an MPI program has started there, or at once if the run fails before that. */
#ifndef MUSTER_HNP_NETWORK_WATCH_H
#define MUSTER_HNP_NETWORK_WATCH_H

#include "hnp/network/trial.h"

enum watch_state {
    WATCH_NO_MPI,
    WATCH_UNTRIED,
    WATCH_IN_TRIAL,
    WATCH_TRIED
};

/* Zeroed has seen no MPI program. */
struct network_watch {
    enum watch_state *hosts; /* by index */
    int size, with_mpi, untried;
    double due; /* for the untried */
    bool has_failed;
    struct trial trial;
};

void watch_note_mpi(struct network_watch *watch, const struct host *host);

/* Returns a trial that is over, which the caller must pass to watch_end_trial(); or NULL. */
const struct trial *watch_advance(struct network_watch *watch, struct keeper_set *keepers,
                                  bool has_failed);
void watch_end_trial(struct network_watch *watch);

bool watch_holds_up_end(const struct network_watch *watch);
void watch_clear(struct network_watch *watch);

#endif
