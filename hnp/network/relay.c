#include "hnp/network/relay.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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

/* Packets keep their order, except the two that must arrive before a message that follows. */
static void send_packet(struct keeper_ref *keeper, struct packet packet)
{
    packet.kind = FRAME_TUNNEL;
    packet.in_order = packet.type != PACKET_HOSTS && packet.type != PACKET_FLUSH;
    if (keeper->has_tunnel && !keeper->ending)
        peer_send_packet(&keeper->peer, &packet);
}

struct address_list {
    struct packet_host *items;
    int count;
};

static void add_address(struct address_list *list, const struct subnet *address,
                        const struct host *host, bool is_direct)
{
    *APPEND(list->items, list->count) =
        (struct packet_host){subnet_mapped(address), htonl((uint32_t)number_of(host)), is_direct};
}

/* An address that several hosts have gets the number 0, which is no host's. */
static void list_addresses(struct address_list *list, const struct keeper_set *keepers)
{
    struct table places = {0}; /* an address to its place in the list */

    EACH_KEEPER (keeper, keepers) {
        for (int i = 0; i < keeper->host->network.interface_count; i++) {
            struct subnet subnet = interface_subnet(&keeper->host->network.interfaces[i]);
            const int *place = table_get(&places, subnet_address(&subnet).text);

            if (place && list->items) {
                list->items[*place].number = 0;
            } else if (subnet.family) {
                table_put(&places, subnet_address(&subnet).text,
                          xmemdup(&list->count, sizeof list->count));
                add_address(list, &subnet, keeper->host, false);
            }
        }
    }
    table_clear(&places, free);
}

/* The best clique comes last, where its records count. So both hosts of a pair take the same. */
static void list_direct(struct address_list *list, const struct cliques *cliques,
                        const struct host *host)
{
    for (int i = cliques->count - 1; i >= 0; i--) {
        const struct clique *clique = &cliques->items[i];
        int count = clique_find(clique, host) ? clique->count : 0;

        for (int j = 0; j < count; j++)
            if (clique->members[j].host != host)
                add_address(list, &clique->members[j].address, clique->members[j].host, true);
    }
}

void relay_introduce(struct keeper_set *keepers, const struct cliques *cliques)
{
    int share = ALL_WINDOWS / MAX(keepers->count, 1) / MAX(keepers->count - 1, 1);
    struct packet packet = {PACKET_HOSTS,
                            .value = MAX(TUNNEL_FIRST_HOST_WINDOW, MIN(share, LARGEST_WINDOW))};
    struct address_list list = {0};

    list_addresses(&list, keepers);
    int common = list.count;

    EACH_KEEPER (keeper, keepers) {
        list.count = common;
        list_direct(&list, cliques, keeper->host);
        packet.host = number_of(keeper->host);
        packet.data = (struct bytes){(const char *)list.items, list.count * sizeof *list.items};
        keeper->has_tunnel = true;
        send_packet(keeper, packet);
    }
    free(list.items);
}

int relay_forward(struct keeper_ref *from, const struct packet *sent, struct error *err)
{
    const struct keeper_set *set = from->set;
    struct packet packet = *sent;

    if (!from->has_tunnel)
        return fail(err, "it sent a packet, but the run has no tunnel");
    if (!tunnel_is_host(packet.host))
        return fail(err, "it sent a malformed packet");
    if (packet.type >= PACKET_GONE)
        return fail(err, "it sent a packet that only the HNP may send");
    struct keeper_ref *to = packet.host <= set->size ? set->by_host[packet.host - 1] : NULL;

    if (to && to->has_tunnel && !to->ending) {
        packet.host = number_of(from->host);
        send_packet(to, packet);
    } else if (packet.type == PACKET_OPEN) {
        send_packet(from, (struct packet){.type = PACKET_GONE, .host = packet.host});
    }
    return 0;
}

void relay_flush(struct keeper_ref *keeper)
{
    send_packet(keeper, (struct packet){.type = PACKET_FLUSH, .host = number_of(keeper->host)});
}

void relay_drop_keeper(const struct keeper_ref *keeper)
{
    if (keeper->has_tunnel)
        EACH_KEEPER (other, keeper->set)
            send_packet(other,
                        (struct packet){.type = PACKET_GONE, .host = number_of(keeper->host)});
}
