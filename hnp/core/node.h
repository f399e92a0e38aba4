/* The life of a host's link: greeting, heartbeats, loss and return. */
#ifndef MUSTER_HNP_CORE_NODE_H
#define MUSTER_HNP_CORE_NODE_H

#include "hnp/core/state.h"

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
