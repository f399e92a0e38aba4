/* One run's account of slots and cores: what it may use on each host, and what its ranks hold.
 * A rank is charged when it is mapped, and released once, when it exits or is lost. */
#ifndef MUSTER_HNP_HOSTS_LEDGER_H
#define MUSTER_HNP_HOSTS_LEDGER_H

#include "hnp/hosts/claims.h"

/* What a run's own host lists grant it on a host. */
struct share {
    bool listed;
    struct host_slots slots;
    int added; /* slots that its spawns added, which also raise a standing cluster's limit for it */
};

struct run_host {
    struct share share;
    bool holds_link; /* it was listed at some time */
    int in_use;
    bool *node_ranks; /* which are taken */
    int node_rank_count, lowest_free;
};

/* A zeroed ledger is empty. */
struct ledger {
    bool whole_cluster;     /* the run named no host, so every member is its to use */
    struct run_host *hosts; /* by the host's index; read them through ledger_get() */
    int count;
};

const struct run_host *ledger_get(const struct ledger *ledger, const struct host *host);
void ledger_grant_cluster(struct ledger *ledger);

/* Makes the claimed hosts and slots the run's for good, and clears the claims. */
void ledger_grant(struct ledger *ledger, struct claims *claims, bool by_spawn);

/* What granting claim `index` would make of `share`. */
struct share ledger_with_claim(const struct ledger *ledger, struct share share,
                               const struct claims *claims, int index, bool by_spawn);

/* Returns the rank's node rank: the lowest that none of the run's living ranks there has. */
int ledger_charge(struct ledger *ledger, struct host *host, const struct map_rank *rank);
void ledger_release(struct ledger *ledger, struct host *host, const struct map_rank *rank,
                    int node_rank);

/* Takes back all slots, once no rank is left, but keeps the hosts' links. */
void ledger_reset(struct ledger *ledger);

void ledger_clear(struct ledger *ledger, struct registry *registry);

#endif
