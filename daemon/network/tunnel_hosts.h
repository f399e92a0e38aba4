/* What PACKET_HOSTS has told a tunnel: whose each real address is, and which hosts its ranks reach
 * directly. A zeroed struct knows nothing. */
#ifndef MUSTER_DAEMON_NETWORK_TUNNEL_HOSTS_H
#define MUSTER_DAEMON_NETWORK_TUNNEL_HOSTS_H

#include "transport/protocol/packet.h"
#include "util/table.h"

struct tunnel_hosts {
    int own;             /* this host's number */
    struct table owners; /* an address to a struct packet_host */
    struct table direct; /* a host's number, in decimal, to one of those */
};

void tunnel_hosts_take(struct tunnel_hosts *hosts, const struct packet *packet);
void tunnel_hosts_clear(struct tunnel_hosts *hosts);

/* The number of the host that alone has this real address; 0 for none. The second takes an IPv4
 * address in the host's byte order. */
int tunnel_hosts_owner(const struct tunnel_hosts *hosts, const struct in6_addr *address);
int tunnel_hosts_ipv4_owner(const struct tunnel_hosts *hosts, uint32_t address);

/* Where ranks reach that host without the tunnel, or NULL. */
const struct in6_addr *tunnel_hosts_direct(const struct tunnel_hosts *hosts, int number);

#endif
