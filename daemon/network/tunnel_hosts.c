#include "daemon/network/tunnel_hosts.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/network/subnet.h"
#include "util/network/tunnel.h"

static struct subnet_text address_key(const struct in6_addr *address)
{
    struct subnet subnet = subnet_from_mapped(address);

    return subnet_address(&subnet);
}

static struct subnet_text number_key(uint32_t number)
{
    struct subnet_text key;

    snprintf(key.text, sizeof key.text, "%u", number);
    return key;
}

void tunnel_hosts_take(struct tunnel_hosts *hosts, const struct packet *packet)
{
    struct packet_host host;

    tunnel_hosts_clear(hosts);
    hosts->own = packet->host;
    for (size_t at = 0; at + sizeof host <= packet->data.size; at += sizeof host) {
        memcpy(&host, packet->data.start + at, sizeof host);
        host.number = ntohl(host.number) & ~TUNNEL_MASK;
        free(table_put(&hosts->owners, address_key(&host.address).text,
                       xmemdup(&host, sizeof host)));
        if (host.is_direct)
            free(table_put(&hosts->direct, number_key(host.number).text,
                           xmemdup(&host, sizeof host)));
    }
}

void tunnel_hosts_clear(struct tunnel_hosts *hosts)
{
    table_clear(&hosts->owners, free);
    table_clear(&hosts->direct, free);
}

int tunnel_hosts_owner(const struct tunnel_hosts *hosts, const struct in6_addr *address)
{
    const struct packet_host *host = table_get(&hosts->owners, address_key(address).text);

    return host ? (int)host->number : 0;
}

int tunnel_hosts_ipv4_owner(const struct tunnel_hosts *hosts, uint32_t address)
{
    return tunnel_hosts_owner(
        hosts, &(struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), htonl(address)}});
}

const struct in6_addr *tunnel_hosts_direct(const struct tunnel_hosts *hosts, int number)
{
    const struct packet_host *host = table_get(&hosts->direct, number_key((uint32_t)number).text);

    return host ? &host->address : NULL;
}
