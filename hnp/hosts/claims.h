/* The hosts that a job or command has named and is waiting for, with the slots that it states for
 * them. A claim keeps its host's link open. A zeroed list is empty. */
#ifndef MUSTER_HNP_HOSTS_CLAIMS_H
#define MUSTER_HNP_HOSTS_CLAIMS_H

#include "cli/run_spec.h"
#include "hnp/base/client_ref.h"
#include "hnp/hosts/registry.h"

struct claim {
    struct host *host;
    struct host_slots slots;
};

struct claims {
    struct claim *items;
    int count;
    bool may_ask;                   /* the user, for their logins */
    int answered;                   /* how many of the first were not pending when last seen */
    const struct host *unreachable; /* as found when the hosts had had `losses` */
    long losses;
};

/* Claims and contacts the hosts that `spec` names, or this one if it names none. On a standing
 * cluster they must be members, and naming none claims none. `to_remove` words that refusal. */
int claims_add_named(struct claims *claims, struct registry *registry, const struct run_spec *spec,
                     bool to_remove, struct error *err);

/* Claims and contacts a host that is to join a run or a standing cluster. */
int claims_add_new(struct claims *claims, struct registry *registry, const struct named_host *named,
                   bool may_be_alias, struct error *err);

void claims_clear(struct claims *claims);

/* The host that claim `index` turned out to mean. */
struct host *claims_host(const struct claims *claims, int index);

const struct host *claims_find_unreachable(struct claims *claims); /* or NULL */

/* Whether all the hosts are up or down; until then a terminal sees the progress. */
bool claims_await(struct claims *claims, struct client_ref *client, double since);
void claims_describe_links(const struct claims *claims, struct client_ref *client);

#endif
