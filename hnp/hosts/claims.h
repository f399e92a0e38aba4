/* A claim is a host that a job or command has named, with the slots that it states for that host.
 * It keeps the host's link open until ledger_grant() or claims_clear(). A zeroed list is empty. */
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
    LINK_TRIED,    /* likewise, but a login is tried, as the name may be a known host's alias */
};

struct claim {
    struct host *host;
    struct host_slots slots;
    enum claim_kind kind;
    enum claim_link link;
    long logins; /* how many logins preceded the claim; their failures are ignored */
};

struct claims {
    struct claim *items;
    int count;
    bool may_ask;                    /* logins may prompt the user */
    int answered;                    /* so many leading claims were last seen up or failed */
    const struct claim *unreachable; /* the cached result of claims_find_unreachable() */
    long losses;                     /* `host_news.losses` when that was computed */
    long all_up_at;                  /* 1 + `host_news.losses` when all were last seen up */
};

/* Claims and connects to the hosts that `spec` names, or this machine if it names none. On a
 * standing cluster they must be members, and naming none claims none. With `to_remove`, for
 * --remove-host, nothing is connected to. */
int claims_add_named(struct claims *claims, struct registry *registry, const struct run_spec *spec,
                     bool to_remove, struct error *err);

/* Claims and contacts a host that is to join a run or a standing cluster, or to change its slots.
 * Unless it is CLAIM_LISTED, it may turn out to be a known host under another name. */
int claims_add_new(struct claims *claims, struct registry *registry, const struct named_host *named,
                   enum claim_kind kind, struct error *err);

void claims_clear(struct claims *claims);

/* The host of claim `index`, with aliases resolved. */
struct host *claims_host(const struct claims *claims, int index);

/* Returns a needed host that cannot be reached, or NULL. A host counts as unreachable only when a
 * login has failed, or its link was lost, after the claim was made. */
const struct host *claims_find_unreachable(struct claims *claims);

/* For --skip-unreachable, once all have answered: names those that failed. Returns how many. */
int claims_report_skipped(const struct claims *claims, struct client_ref *client);
bool claims_are_up(struct claims *claims); /* ignores claims that only take slots away */

/* Whether every host is up or has failed. Until then, relays the logins' questions to the client
 * and shows progress there. `since` is when the wait began. */
bool claims_await(struct claims *claims, struct client_ref *client, double since);
void claims_describe_links(const struct claims *claims, struct client_ref *client);

#endif
