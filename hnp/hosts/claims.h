/* The hosts that a job or command has named and is waiting for, with the slots that it states for
 * them. A claim keeps its host's link open. A zeroed list is empty. */
#ifndef MUSTER_HNP_HOSTS_CLAIMS_H
#define MUSTER_HNP_HOSTS_CLAIMS_H

#include "cli/run_spec.h"
#include "hnp/base/client_ref.h"
#include "hnp/hosts/registry.h"

enum claim_kind {
    CLAIM_LISTED,  /* by a command line */
    CLAIM_JOINING, /* by --add-host */
    CLAIM_ADDED,   /* by a spawn's add-host, which sets the host's slots */
    CLAIM_CHOSEN, /* by a spawn's `host` key, which gives slots only to a host that the run lacks */
};

enum claim_link {
    LINK_NEEDED,
    LINK_UNNEEDED, /* the claim only takes slots away */
    LINK_TRIED,    /* likewise, but only a login can tell which host the name means */
};

struct claim {
    struct host *host;
    struct host_slots slots;
    enum claim_kind kind;
    enum claim_link link;
    long logins; /* only the failure of a later login than these counts */
};

struct claims {
    struct claim *items;
    int count;
    bool may_ask;                    /* the user, for their logins */
    int answered;                    /* how many of the first were not pending when last seen */
    const struct claim *unreachable; /* as found when the hosts had had `losses` */
    long losses;
    long all_up_at; /* 1 more than the hosts' losses when these were last seen to be up */
};

/* Claims and contacts the hosts that `spec` names, or this one if it names none. On a standing
 * cluster they must be members, and naming none claims none. `to_remove` words that refusal. */
int claims_add_named(struct claims *claims, struct registry *registry, const struct run_spec *spec,
                     bool to_remove, struct error *err);

/* Claims and contacts a host that is to join a run or a standing cluster, or to change its slots.
 * Unless it is CLAIM_LISTED, it may turn out to be a known host under another name. */
int claims_add_new(struct claims *claims, struct registry *registry, const struct named_host *named,
                   enum claim_kind kind, struct error *err);

void claims_clear(struct claims *claims);

/* The host that claim `index` turned out to mean. */
struct host *claims_host(const struct claims *claims, int index);

/* Each claim gets a login of its own before its host counts as unreachable, also if that host is
 * lost later. */
const struct host *claims_find_unreachable(struct claims *claims); /* or NULL */
bool claims_are_up(struct claims *claims);                         /* all that are needed */

/* Whether all the hosts are up or down; until then a terminal sees the progress. */
bool claims_await(struct claims *claims, struct client_ref *client, double since);
void claims_describe_links(const struct claims *claims, struct client_ref *client);

#endif
