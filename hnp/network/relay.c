#include "hnp/network/relay.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/network/interface_filter.h"
#include "transport/protocol/packet.h"
#include "util/alloc.h"
#include "util/network/tunnel.h"

enum {
    ALL_WINDOWS = 32 << 20, /* shared among the pairs of hosts */
    LARGEST_WINDOW = 4 << 20,
};

static int number_of(const struct host *host)
{
    return host->index + 1;
}

struct subnet_text relay_address(const struct host *host)
{
    uint32_t address = htonl(TUNNEL_SHOWN | (uint32_t)number_of(host));
    struct subnet_text out = {""};

    inet_ntop(AF_INET, &address, out.text, sizeof out.text);
    return out;
}

/* Packets keep their order, except PACKET_HOSTS, which must arrive before the plan. */
static void send_packet(struct keeper_ref *keeper, struct packet packet)
{
    packet.kind = FRAME_TUNNEL;
    packet.in_order = packet.type != PACKET_HOSTS;
    if (!keeper->ending)
        peer_send_packet(&keeper->peer, &packet);
}

/* An address that several hosts have gets the number 0, which is no host's. */
static int list_addresses(const struct keeper_set *keepers, struct packet_host **list)
{
    struct table places = {0}; /* an address to its place in the list */
    int count = 0;

    EACH_KEEPER (keeper, keepers) {
        for (int i = 0; i < keeper->host->network.interface_count; i++) {
            struct subnet subnet = interface_subnet(&keeper->host->network.interfaces[i]);
            struct packet_host entry = {.number = htonl((uint32_t)number_of(keeper->host))};
            const int *place = table_get(&places, subnet_address(&subnet).text);

            memcpy(&entry.address, subnet.address, sizeof entry.address);
            if (place && *list) {
                (*list)[*place].number = 0;
            } else if (subnet.family == AF_INET) {
                table_put(&places, subnet_address(&subnet).text, xmemdup(&count, sizeof count));
                *APPEND(*list, count) = entry;
            }
        }
    }
    table_clear(&places, free);
    return count;
}

void relay_introduce(struct keeper_set *keepers)
{
    int share = ALL_WINDOWS / MAX(keepers->count, 1) / MAX(keepers->count - 1, 1);
    CLEANUP_FREE struct packet_host *list = NULL;
    int count = list_addresses(keepers, &list);
    struct packet packet = {
        .type = PACKET_HOSTS,
        .value = MAX(TUNNEL_FIRST_HOST_WINDOW, MIN(share, LARGEST_WINDOW)),
        .data = {(const char *)list, count * sizeof *list},
    };

    EACH_KEEPER (keeper, keepers) {
        packet.host = number_of(keeper->host);
        send_packet(keeper, packet);
    }
}

int relay_forward(struct keeper_ref *from, const struct packet *sent, struct error *err)
{
    const struct keeper_set *set = from->set;
    struct packet packet = *sent;

    if (!set->spec->tunnel)
        return fail(err, "it sent a packet, but the run has no --network ssh");
    if (!tunnel_is_host(packet.host))
        return fail(err, "it sent a malformed packet");
    if (packet.type >= PACKET_GONE)
        return fail(err, "it sent a packet that only the HNP may send");
    struct keeper_ref *to = packet.host <= set->size ? set->by_host[packet.host - 1] : NULL;

    if (to && !to->ending) {
        packet.host = number_of(from->host);
        send_packet(to, packet);
    } else if (packet.type == PACKET_OPEN) {
        send_packet(from, (struct packet){.type = PACKET_GONE, .host = packet.host});
    }
    return 0;
}

void relay_drop_keeper(const struct keeper_ref *keeper)
{
    if (keeper->set->spec->tunnel)
        EACH_KEEPER (other, keeper->set)
            send_packet(other,
                        (struct packet){.type = PACKET_GONE, .host = number_of(keeper->host)});
}
