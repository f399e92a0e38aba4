/* One test of whether some of a request's hosts can reach each other over TCP. The hosts stand in a
 * ring, and each dials the next few: the work is linear, and any cut is crossed both ways. */
#ifndef MUSTER_HNP_NETWORK_REACHABILITY_H
#define MUSTER_HNP_NETWORK_REACHABILITY_H

#include "hnp/keepers/keeper_ref.h"
#include "hnp/network/interface_filter.h"

enum probe_kind {
    PROBE_IDLE_HOSTS, /* no rank runs: a closed port is dialled, and its reset shows the way open */
    PROBE_RUNNING_JOB, /* the ports of ranks are, where they have any */
    PROBE_FAILED_JOB,  /* as the first, but the user waits, so silence is not waited out */
};

/* One address of one host, as tried from another. */
struct probed_address {
    const struct host *to;
    struct subnet_text address;
    int port;
    bool is_ranks_port;
    bool is_neighbour; /* the dialling host is on that network, and libraries will count on it */
    bool is_own;       /* it has that very address, so there is nothing to try */
    enum dial_result result;
};

struct probed_host {
    struct host *host;
    bool is_new;      /* a pair is tried only if one of the two is */
    bool lost_a_rank; /* meanwhile, which may be why its port is closed */
    struct reachability *probe;
    struct call call; /* first for its ranks' ports, then to dial */
    struct message listeners;
    struct probed_address *dials; /* those to one host stand together */
    int dial_count;
};

/* Zeroed has no hosts, and has not begun. */
struct reachability {
    enum probe_kind kind;
    enum {
        PROBE_NOT_BEGUN,
        PROBE_ASKING,
        PROBE_DIALLING,
        PROBE_OVER
    } stage;
    struct probed_host *hosts; /* by their index */
    int host_count;
    int open_calls;
};

void reachability_add_host(struct reachability *probe, struct host *host,
                           bool is_new); /* by rising index */
void reachability_begin(struct reachability *probe, struct keeper_set *keepers,
                        enum probe_kind kind);

/* Returns whether there is more to do. */
bool reachability_advance(struct reachability *probe, struct keeper_set *keepers);

void reachability_note_lost_rank(struct reachability *probe, const struct host *host);
void reachability_clear(struct reachability *probe);

int reachability_pairs(const struct reachability *probe); /* how many were tried, each way apart */

/* Why dial `index` of `from` will hold up ranks, or NULL if it will not. */
const char *reachability_obstacle(const struct reachability *probe, const struct probed_host *from,
                                  int index);

#endif
