/* What the daemon learns of its host at start: topology, limits and identity. */
#ifndef MUSTER_DAEMON_HOST_FACTS_H
#define MUSTER_DAEMON_HOST_FACTS_H

#include <sys/resource.h>

#include "transport/protocol/wire.h"
#include "util/topology/topology.h"

struct host_facts {
    struct topology *topology;
    struct rlimit descriptors; /* as found, for the ranks: ours is raised to the hard limit */
};

/* Also raises this process's soft limits on descriptors and processes. */
int host_facts_discover(struct host_facts *host, struct error *err);
void host_facts_release(struct host_facts *host);

void host_facts_send_hello(const struct host_facts *host, struct wire *wire);

#endif
