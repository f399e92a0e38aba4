/* Finds the network for one job's ranks, and records it in the run's struct run_network.
 *
 * A quick ring of probes mostly shows a network that joins all the hosts. If not, a patient round
 * shows who reaches whom, and a first job gets the tunnel. A spawn can only join what its parents
 * use. Where nothing is to be probed, the choice is made at once. */
#ifndef MUSTER_HNP_NETWORK_SEARCH_H
#define MUSTER_HNP_NETWORK_SEARCH_H

#include "hnp/network/run_network.h"

struct search_request {
    struct host_set used;    /* those that get the job's ranks, and have greeted */
    struct host_set running; /* those that have any ranks of the run */
    struct host_set all;     /* of the run */
    struct host *parent;     /* NULL unless the job is spawned */
    bool parent_takes_any;   /* it may have published any sound interface, not just the first */
    bool is_check;           /* try every pair, and rely on nothing that is remembered */
};

/* A zeroed search has not begun. */
struct network_search {
    enum {
        SEARCH_NOT_BEGUN,
        SEARCH_WAITING, /* for another of its run */
        SEARCH_RING,
        SEARCH_DETAIL,
        SEARCH_OVER
    } stage;
    struct run_network *network;
    struct search_request request;
    struct host_set hosts; /* one for each network stack that takes part */
    struct host_set fresh; /* those of them that the run has yet to settle */
    bool obeys_wishes;     /* each has an interface that the user has named */
    bool holds_network;    /* it has set `is_being_searched` */
    struct probe_terms terms;
    struct cliques ring;               /* what the first stage showed, if there is a second */
    struct probe_list probes, awaited; /* all the evidence, and this stage's */
    int answered;                      /* so many leading ones of `awaited` are done */
    double began_at, stage_began_at;

    bool has_new_cliques; /* the tunnel's hosts must be told */
    bool is_misleading;   /* for --check: the ring shows a network that the details refute */
    char *refusal;        /* why the spawn cannot join its parents; or NULL */
};

/* Takes the request's sets. */
void search_begin(struct network_search *search, struct run_network *network,
                  struct search_request request);
bool search_advance(struct network_search *search); /* returns whether it is over */
void search_clear(struct network_search *search);

/* Starts the probes that a search over all the registry's hosts will want of this one, which has
 * just come up. So they overlap the other hosts' logins. */
void search_ahead(struct run_network *network, struct host *host);

#endif
