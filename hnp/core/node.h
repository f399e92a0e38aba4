/* The ledger's hosts and the life of their links: greeting, heartbeats, loss and return. */
#ifndef MUSTER_HNP_CORE_NODE_H
#define MUSTER_HNP_CORE_NODE_H

#include "hnp/core/state.h"

/* By any name that it is known under; NULL if there is none. */
struct node *node_find(const struct head *head, const char *name);

/* The standing cluster's member of that name, or its member on this machine for a local name. */
struct node *node_find_member(struct head *head, const struct named_host *host);
bool node_is_here(const struct node *node);

/* Adds the host to `claims`, and to the head if it is new. Contacts nothing. */
struct node *claims_add(struct claims *claims, struct head *head, const struct named_host *host);
void claims_clear(struct claims *claims);

/* The node that a claim turned out to mean. */
struct node *claim_node(const struct claim *claim);

/* Opens a link unless there is one. */
void node_connect(struct node *node);

/* Makes the node up with a topology that outlives the head, and no link: for dry runs. */
void node_imagine(struct node *node, const struct topology *topology);
void node_set_topology(struct node *node, const struct topology *topology);

void node_send(struct node *node, int run, const struct message *message);

/* Closes the link, for a reason that the runs on the node are told. */
void node_lose(struct node *node, const char *why);

/* Has the daemons sit out, or watch again for, silence from the HNP. */
void nodes_pause(struct head *head, bool paused);

void nodes_watch(struct head *head); /* completes greetings, and keeps the heartbeat */
void nodes_tend(struct head *head);  /* closes links that nothing needs, and retries lost members */
void nodes_free(struct head *head);

#endif
