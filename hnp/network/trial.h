/* One test of whether some of a request's hosts can reach each other over TCP. The hosts stand in a
 * ring, and each dials the next few: the work is linear, and any cut is crossed both ways. */
#ifndef MUSTER_HNP_NETWORK_TRIAL_H
#define MUSTER_HNP_NETWORK_TRIAL_H

#include "hnp/keepers/keeper_ref.h"
#include "hnp/network/survey.h"

enum trial_kind {
    TRIAL_IDLE,    /* no rank runs: a closed port is dialled, and its reset shows the way open */
    TRIAL_RUNNING, /* the ports of ranks are, where they have any */
    TRIAL_FAILED,  /* as the first, but the user waits, so silence is not waited out */
};

/* One address of one host, as tried from another. */
struct trial_dial {
    const struct host *to;
    struct subnet_text address;
    int port;
    bool is_ranks_port;
    bool is_neighbour; /* the dialling host is on that network, and libraries will count on it */
    bool is_own;       /* it has that very address, so there is nothing to try */
    enum dial_result result;
};

struct trial_host {
    struct host *host;
    bool is_new;      /* a pair is tried only if one of the two is */
    bool lost_a_rank; /* meanwhile, which may be why its port is closed */
    int awaited;      /* the id of the request that it has yet to answer */
    struct message listeners;
    struct trial_dial *dials; /* those to one host stand together */
    int dial_count;
};

/* Zeroed has no hosts, and has not begun. */
struct trial {
    enum trial_kind kind;
    enum {
        TRIAL_NOT_BEGUN,
        TRIAL_ASKING,
        TRIAL_DIALLING,
        TRIAL_OVER
    } stage;
    struct trial_host *hosts; /* by their index */
    int host_count;
    double deadline;
    int answered; /* how many of the first hosts are known not to be awaited */
};

void trial_add_host(struct trial *trial, struct host *host, bool is_new); /* by rising index */
void trial_begin(struct trial *trial, struct keeper_set *keepers, enum trial_kind kind);

/* Returns whether there is more to do. */
bool trial_advance(struct trial *trial, struct keeper_set *keepers);

/* Returns whether the reply was one that it awaited. */
bool trial_take_reply(struct trial *trial, const struct host *host, const struct message *reply);
void trial_note_lost_rank(struct trial *trial, const struct host *host);
void trial_clear(struct trial *trial);

int trial_pairs(const struct trial *trial); /* how many were tried, each way apart */

/* Why dial `index` of `from` will hold up ranks, or NULL if it will not. */
const char *trial_obstacle(const struct trial *trial, const struct trial_host *from, int index);

#endif
