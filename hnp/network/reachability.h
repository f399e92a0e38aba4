/* A probe: one test of whether some of a request's hosts can reach each other over TCP. The hosts
 * form a ring, and each connects to ("dials") the next few. So the work is linear, and any split of
 * the hosts into two groups is tested in both directions. */
#ifndef MUSTER_HNP_NETWORK_REACHABILITY_H
#define MUSTER_HNP_NETWORK_REACHABILITY_H

#include "hnp/keepers/keeper_ref.h"
#include "hnp/network/interface_filter.h"

enum probe_kind {
    PROBE_IDLE_HOSTS,  /* no rank runs: a closed port is dialled, and a reset means success */
    PROBE_RUNNING_JOB, /* the ranks' own listening ports are dialled, if there are any */
    PROBE_FAILED_JOB,  /* as PROBE_IDLE_HOSTS, but with a short timeout that is no failure */
};

/* One address of one host, as tried from another. */
struct probed_address {
    const struct host *to;
    struct subnet_text address;
    int port;
    bool is_ranks_port;
    bool is_neighbour; /* the dialler is in that subnet, so MPI will rely on this address */
    bool is_own;       /* the dialler has this address too, so it is not dialled */
    enum dial_result result;
};

struct probed_host {
    struct host *host;
    bool is_new;      /* a pair is tried only if one of the two is */
    bool lost_a_rank; /* during the probe, which may explain a closed port */
    struct reachability *probe;
    struct call call; /* first MSG_LISTENERS, then MSG_DIAL */
    struct message listeners;
    struct probed_address *dials; /* grouped by their `to` */
    int dial_count;
};

/* A zeroed probe has no hosts, and has not begun. It must not move once it has a host. */
struct reachability {
    enum probe_kind kind;
    enum {
        PROBE_NOT_BEGUN,
        PROBE_ASKING,
        PROBE_DIALLING,
        PROBE_OVER
    } stage;
    struct probed_host *hosts; /* sorted by the host's index */
    int host_count;
    int open_calls;
};

/* Hosts must be added in the order of their indexes. */
void reachability_add_host(struct reachability *probe, struct host *host, bool is_new);
void reachability_begin(struct reachability *probe, struct keeper_set *keepers,
                        enum probe_kind kind);

/* Returns whether there is more to do. */
bool reachability_advance(struct reachability *probe, struct keeper_set *keepers);

void reachability_note_lost_rank(struct reachability *probe, const struct host *host);
void reachability_clear(struct reachability *probe);

int reachability_pairs(const struct reachability *probe); /* A to B and B to A count as two */

/* Why the result of dial `index` of `from` would make ranks hang, or NULL if it would not. */
const char *reachability_obstacle(const struct reachability *probe, const struct probed_host *from,
                                  int index);

#endif
