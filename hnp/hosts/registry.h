/* All the hosts that the HNP knows, by name, and the work that keeps their links alive: greeting,
 * heartbeats, loss and return. It owns the hosts and their topologies. */
#ifndef MUSTER_HNP_HOSTS_REGISTRY_H
#define MUSTER_HNP_HOSTS_REGISTRY_H

#include "hnp/hosts/host.h"
#include "util/table.h"

struct registry_handler {
    /* A frame for a run. Fails for one that no honest daemon would send. */
    int (*frame)(void *owner, struct host *host, const struct frame *frame, struct error *err);
    void (*lost)(void *owner, struct host *host); /* it was up; its `problem` says why */
    void (*news)(void *owner, struct host *host, const char *text); /* for those who use it */
    void (*merged)(void *owner, struct host *alias);                /* into its `alias_of` */
};

struct registry {
    struct context *context;
    const struct registry_handler *handler;
    void *owner;
    struct host **hosts;
    int count;
    struct table by_name;
    struct table by_machine;     /* the host that last reached each, whether or not it still does */
    struct table topologies;     /* by hash */
    struct table topology_asked; /* hash to the host that is to send it */
    double heartbeat_at, listening_since;
    struct host_news news;
    double links_checked_at;
    bool has_topology_news; /* for those that wait for another host's */
};

void registry_init(struct registry *registry, struct context *context,
                   const struct registry_handler *handler, void *owner);
void registry_clear(struct registry *registry);

/* By any name that it is known under; NULL if there is none. */
struct host *registry_find(const struct registry *registry, const char *name);

/* The standing cluster's member of that name, or its member on this machine for a local name. */
struct host *registry_find_member(struct registry *registry, const struct named_host *named);

/* For a name that has no link: the host that last reached the machine which it meant, or NULL. */
struct host *registry_find_successor(const struct registry *registry, const char *name);

/* Finds the host, or adds it. Contacts nothing. */
struct host *registry_add(struct registry *registry, const struct named_host *named);
void registry_connect(struct host *host, bool may_ask); /* unless it has a link */
void registry_lose(struct host *host, const char *why); /* closes its link, as if that broke */
void registry_cut_off(struct host *host,
                      struct error *why); /* likewise, for breaking the protocol */

void registry_pause(struct registry *registry, bool paused); /* host_pause() for all */
bool registry_await_devices(struct registry *registry);      /* whether all are known that can be */

/* A turn begins with the first, which completes greetings and keeps the heartbeat. It ends with the
 * second, which closes links that nothing needs and retries lost members. Between heartbeats, both
 * look only at the hosts that have changed. */
void registry_begin_turn(struct registry *registry);
void registry_end_turn(struct registry *registry);

#endif
