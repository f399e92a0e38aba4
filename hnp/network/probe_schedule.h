/* Decides when to test whether a run's hosts reach each other (reachability.h). Each host is probed
 * once: a few seconds after an MPI program starts there, or at once if the run fails before
 * that. */
#ifndef MUSTER_HNP_NETWORK_PROBE_SCHEDULE_H
#define MUSTER_HNP_NETWORK_PROBE_SCHEDULE_H

#include "hnp/network/reachability.h"

enum host_probe_state {
    HOST_WITHOUT_MPI,
    HOST_UNPROBED,
    HOST_BEING_PROBED,
    HOST_PROBED
};

/* The run owns it. A zeroed schedule has seen no MPI program. */
struct probe_schedule {
    enum host_probe_state *hosts; /* by the host's index */
    int size, with_mpi, unprobed;
    double due; /* when to probe the hosts that are HOST_UNPROBED */
    bool has_failed;
    struct reachability probe;
};

void probe_schedule_note_mpi(struct probe_schedule *schedule, const struct host *host);

/* Returns a finished probe, or NULL. After reading one, call probe_schedule_end_probe(). */
const struct reachability *probe_schedule_advance(struct probe_schedule *schedule,
                                                  struct keeper_set *keepers, bool has_failed);
void probe_schedule_end_probe(struct probe_schedule *schedule);

bool probe_schedule_holds_up_end(const struct probe_schedule *schedule);
void probe_schedule_clear(struct probe_schedule *schedule);

#endif
