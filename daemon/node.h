/* What a daemon learns of its host when it starts. Its keepers inherit a copy. */
#ifndef MUSTER_DAEMON_NODE_H
#define MUSTER_DAEMON_NODE_H

#include <sys/resource.h>

#include "transport/protocol/wire.h"
#include "util/topology/topology.h"

struct node {
    struct topology *topology;
    struct rlimit descriptors; /* as found, for the ranks: ours is raised to the hard limit */
};

/* Also raises this process's soft limits on descriptors and processes. */
int node_open(struct node *node, struct error *err);
void node_close(struct node *node);

void node_send_hello(const struct node *node, struct wire *wire);

#endif
