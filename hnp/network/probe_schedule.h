/* Decides when a run's hosts are tried for whether they reach each other: once each, a moment after
 * an MPI program has started there, or at once if the run fails before that. */
#ifndef MUSTER_HNP_NETWORK_PROBE_SCHEDULE_H
#define MUSTER_HNP_NETWORK_PROBE_SCHEDULE_H

#include "hnp/network/reachability.h"

enum host_probe_state {
    HOST_WITHOUT_MPI,
    HOST_UNPROBED,
    HOST_BEING_PROBED,
    HOST_PROBED
};

/* Zeroed has seen no MPI program. */
struct probe_schedule {
    enum host_probe_state *hosts; /* by index */
    int size, with_mpi, unprobed;
    double due; /* for the unprobed */
    bool has_failed;
    struct reachability probe;
};

void probe_schedule_note_mpi(struct probe_schedule *schedule, const struct host *host);

/* Returns a probe that is over, which the caller must pass to probe_schedule_end_probe(); or NULL.
 */
const struct reachability *probe_schedule_advance(struct probe_schedule *schedule,
                                                  struct keeper_set *keepers, bool has_failed);
void probe_schedule_end_probe(struct probe_schedule *schedule);

bool probe_schedule_holds_up_end(const struct probe_schedule *schedule);
void probe_schedule_clear(struct probe_schedule *schedule);

#endif
