/* All the hosts that the HNP knows, and the upkeep of their links: MSG_HELLO, heartbeats, loss and
 * reconnection. The registry owns the hosts and their topologies. */
#ifndef MUSTER_HNP_HOSTS_REGISTRY_H
#define MUSTER_HNP_HOSTS_REGISTRY_H

#include "hnp/hosts/host.h"
#include "util/table.h"

struct registry_handler {
    /* A frame for a run. Fails for one that no honest daemon would send. */
    int (*frame)(void *owner, struct host *host, const struct frame *frame, struct error *err);
    void (*lost)(void *owner, struct host *host); /* only if it was up; see its `problem` */
    void (*news)(void *owner, struct host *host, const char *text); /* a notice for its users */
    void (*merged)(void *owner, struct host *alias);                /* into its `alias_of` */
};

struct registry {
    struct context *context;
    const struct registry_handler *handler;
    void *owner;
    struct host **hosts;
    int count;
    struct table by_name;
    struct table by_machine;     /* a machine's id to the last host that logged in there */
    struct table allocated;      /* the names of the scheduler's hosts, with and without a domain */
    struct table topologies;     /* by hash */
    struct table topology_asked; /* hash to the host that is to send it */
    double heartbeat_at, listening_since;
    struct host_news news;
    double links_checked_at;
    bool has_topology_news; /* greeted hosts must look for their topology again */
};

void registry_init(struct registry *registry, struct context *context,
                   const struct registry_handler *handler, void *owner);
void registry_clear(struct registry *registry);

/* Finds a host by its name or an alias; NULL if there is none. */
struct host *registry_find(const struct registry *registry, const char *name);

/* The standing cluster's member of that name, or NULL. Any name of this machine, such as localhost,
 * finds the member that is this machine. */
struct host *registry_find_member(struct registry *registry, const struct named_host *named);

/* For a host that is down: the host that last logged in to the same machine, or NULL. */
struct host *registry_find_successor(const struct registry *registry, const char *name);

/* Whether the host is this machine and account, or in the scheduler's allocation. This goes by how
 * it is reached, and by nothing that its daemon says. */
bool registry_trusts(const struct host *host);

/* Finds the host, or adds it. Contacts nothing. */
struct host *registry_add(struct registry *registry, const struct named_host *named);
void registry_connect(struct host *host, bool may_ask);      /* unless it has a link */
void registry_lose(struct host *host, const char *why);      /* closes its link, as if that broke */
void registry_cut_off(struct host *host, struct error *why); /* likewise, for a protocol error */

void registry_pause(struct registry *registry, bool paused); /* host_pause() for all */
bool registry_await_devices(struct registry *registry);      /* asks; true once all have answered */

/* Call these at the start and the end of each turn. The first brings greeted hosts up and sends
 * heartbeats. The second closes links that nothing needs, and retries lost hosts. Between
 * heartbeats, both look only at the hosts that have changed. */
void registry_begin_turn(struct registry *registry);
void registry_end_turn(struct registry *registry);

#endif
