/* What the daemon learns of its host at start: topology, limits and identity. */
#ifndef MUSTER_DAEMON_HOST_FACTS_H
#define MUSTER_DAEMON_HOST_FACTS_H

#include "daemon/taken_cpus.h"
#include "keeper/run/local_run.h"

/* Also raises this process's soft limits on descriptors and processes. The caller frees the
 * topology. */
int host_facts_discover(struct local_host *host, struct error *err);

void host_facts_send_hello(const struct local_host *host, const struct taken_cpus *taken,
                           const struct host_network *network, const char *link_socket,
                           struct wire *wire);

#endif
