/* One run's account of slots and cores: what it may use on each host, and what its ranks hold.
 * A rank is charged when it is mapped, and released once, when it exits or is lost. */
#ifndef MUSTER_HNP_HOSTS_LEDGER_H
#define MUSTER_HNP_HOSTS_LEDGER_H

#include "hnp/hosts/claims.h"

/* The slots that a run's host lists and spawns have given it on one host. */
struct share {
    enum {
        SHARE_UNSTATED, /* the run has the host only if it has the whole standing cluster */
        SHARE_LISTED,   /* it has `slots` there, as far as a standing cluster has them */
        SHARE_SET,      /* an add-host has set `slots`, which may be more than the cluster's */
        SHARE_RETIRED,
    } state;
    struct host_slots slots;
};

struct run_host {
    struct share share;
    struct share given; /* without what spawns have changed; each attempt begins with this */
    bool is_changed;    /* `given` is no longer what the command line states */
    bool is_barred;     /* the user has removed it, so ranks have no more right to it than to any */
    bool is_proven;     /* a first job has started there */
    bool is_sought;     /* the run counts as one of the host's `seekers` */
    bool holds_link;    /* the run counts as one of the host's `claims` */
    bool was_listed;    /* by the user, even if a spawn has retired it since */
    int lent;           /* living ranks whose slot was made just for them */
    int in_use;
    bool *node_ranks; /* by node rank: whether a living rank has it */
    int node_rank_count, lowest_free;
};

/* A zeroed ledger is empty. */
struct ledger {
    bool whole_cluster;     /* the run named no host, so every member is its to use */
    bool seeks_hosts;       /* the run may restart, so it wants its lost hosts back */
    struct run_host *hosts; /* by the host's index; read them through ledger_get() */
    int count;
};

const struct run_host *ledger_get(const struct ledger *ledger, const struct host *host);

bool share_is_listed(const struct share *share); /* SHARE_LISTED or SHARE_SET */

/* Whether a run with this share may use the host. */
bool ledger_has_host(const struct ledger *ledger, const struct share *share,
                     const struct host *host);

/* Whether the user gave the run this host, and not a spawn. */
bool ledger_was_given(const struct ledger *ledger, const struct host *host);

/* Makes the claimed hosts and slots the run's, and clears the claims. */
void ledger_grant(struct ledger *ledger, struct claims *claims);

/* Likewise for --add-host, and its opposite. What these change outlasts the attempt. */
void ledger_give(struct ledger *ledger, struct claims *claims);
void ledger_take_away(struct ledger *ledger, struct host *host, bool is_by_user);
void ledger_note_proven(struct ledger *ledger, const struct host *host);
void ledger_note_listed(struct ledger *ledger, const struct host *host); /* by the user */

/* How many slots a run with this share has there; 0 while the host's topology is unknown. */
int ledger_slots(const struct ledger *ledger, const struct share *share, const struct host *host);

/* Returns `share` as it would be once claim `index` is granted. */
struct share ledger_with_claim(const struct ledger *ledger, struct share share,
                               const struct claims *claims, int index);

/* Moves the entry of a host that has turned out to be an alias to its `alias_of`. */
void ledger_merge(struct ledger *ledger, const struct host *alias);

/* Counts the rank as running on the host, and returns its node rank: the lowest that none of the
 * run's living ranks there has. With `is_lent`, its slot exists only while the rank lives. */
int ledger_charge(struct ledger *ledger, struct host *host, const struct map_rank *rank,
                  bool is_lent);
void ledger_release(struct ledger *ledger, struct host *host, const struct map_rank *rank,
                    int node_rank, bool is_lent);

/* For a restart: undoes what spawns have changed, but keeps their hosts' links open. No rank may be
 * left. */
void ledger_reset(struct ledger *ledger, struct registry *registry);

void ledger_clear(struct ledger *ledger, struct registry *registry);

#endif
