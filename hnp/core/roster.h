/* The head's hosts by name, and the claims that jobs and commands have on them. */
#ifndef MUSTER_HNP_CORE_ROSTER_H
#define MUSTER_HNP_CORE_ROSTER_H

#include "hnp/core/state.h"

/* By any name that it is known under; NULL if there is none. */
struct node *node_find(const struct head *head, const char *name);

/* The standing cluster's member of that name, or its member on this machine for a local name. */
struct node *node_find_member(struct head *head, const struct named_host *host);
bool node_is_here(const struct node *node);
void node_add_alias(struct node *node, const char *name);

/* Fails if the host names another user or port than those by which the node is reached. */
int node_check_login(const struct node *node, const struct named_host *host, struct error *err);

/* Adds the host to `claims`, and to the head if it is new. Contacts nothing. */
struct node *claims_add(struct claims *claims, struct head *head, const struct named_host *host);
void claims_clear(struct claims *claims);

/* The node that a claim turned out to mean. */
struct node *claim_node(const struct claim *claim);

#endif
