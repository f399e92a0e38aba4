#include "hnp/network/interface_filter.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

/* What container and VM managers call the networks that they make within one host. */
static const char *const guest_networks[] = {
    "docker[0-9]*",  "docker_gwbridge", "br-????????????", "podman[0-9]*",  "cni[0-9]*",
    "cni-podman*",   "virbr[0-9]*",     "lx[cd]br[0-9]*",  "incusbr[0-9]*", "mpqemubr[0-9]*",
    "vboxnet[0-9]*", "vmnet[0-9]*",     "kube-ipvs0",      "nodelocaldns",
};

struct subnet interface_subnet(const struct interface *interface)
{
    struct subnet subnet;

    return subnet_parse(interface->address, &subnet) ? subnet : (struct subnet){0};
}

bool interface_is_ipv6(const struct interface *interface)
{
    return strchr(interface->address, ':') != NULL;
}

static bool is_loopback(const struct interface *interface)
{
    struct subnet subnet = interface_subnet(interface);

    return subnet.family == 0 || subnet_is_loopback(&subnet);
}

/* The first address under that name and of that IP version, or -1. */
static int find_first(const struct host *host, const char *name, bool is_ipv6)
{
    for (int i = 0; i < host->network.interface_count; i++)
        if (strcmp(host->network.interfaces[i].name, name) == 0 &&
            interface_is_ipv6(&host->network.interfaces[i]) == is_ipv6)
            return i;
    return -1;
}

bool interface_is_nameable(const struct host *host, int index)
{
    const struct interface *one = &host->network.interfaces[index];

    if (strcmp(one->name, "lo") == 0 || strchr(one->name, ':') || is_loopback(one))
        return false;
    int first = find_first(host, one->name, false);

    return index == (first >= 0 ? first : find_first(host, one->name, true));
}

int interface_standing_for(const struct host *host, int index)
{
    const struct interface *one = &host->network.interfaces[index];

    return interface_is_ipv6(one) ? find_first(host, one->name, true) : index;
}

int host_find_address(const struct host *host, const char *address)
{
    size_t size = strlen(address);

    for (int i = 0; size && i < host->network.interface_count; i++) {
        const char *own = host->network.interfaces[i].address;

        if (strncmp(own, address, size) == 0 && own[size] == '/')
            return i;
    }
    return -1;
}

bool interface_matches(const struct interface *interface, const char *name_or_subnet)
{
    struct subnet wanted, own = interface_subnet(interface);

    if (subnet_parse(name_or_subnet, &wanted))
        return subnet_contains(&wanted, &own);
    return strcmp(interface->name, name_or_subnet) == 0;
}

bool host_lists_interface(const struct host *host, const struct strv *list, const char *name)
{
    for (int i = 0; i < host->network.interface_count; i++)
        for (int j = 0; j < list->count; j++)
            if (strcmp(host->network.interfaces[i].name, name) == 0 &&
                interface_matches(&host->network.interfaces[i], list->items[j]))
                return true;
    return false;
}

static bool hosts_share_interfaces(const struct host *one, const struct host *other)
{
    return one->network.stack && other->network.stack &&
           strcmp(one->network.stack, other->network.stack) == 0;
}

struct subnet_text interface_address(const struct interface *interface)
{
    struct subnet subnet = interface_subnet(interface);

    return subnet_address(&subnet);
}

struct subnet_text interface_network(const struct interface *interface)
{
    struct subnet subnet = interface_subnet(interface);

    return subnet_network(&subnet);
}

static bool is_for_guests(const struct interface *interface)
{
    for (int i = 0; i < COUNT_OF(guest_networks); i++)
        if (fnmatch(guest_networks[i], interface->name, 0) == 0)
            return true;
    return false;
}

/* A bridge that every host has with the same address leads nowhere. */
static bool has_other_address_on(const struct host *host, const struct interface *bridge)
{
    struct subnet network = interface_subnet(bridge);

    for (int i = 0; i < host->network.interface_count; i++) {
        struct subnet own = interface_subnet(&host->network.interfaces[i]);

        if (subnet_contains(&network, &own))
            return host_find_address(host, interface_address(bridge).text) < 0;
    }
    return false;
}

bool interface_is_worth_dialling(const struct host *host, int index, const struct host *from)
{
    const struct interface *one = &host->network.interfaces[index];

    return !is_loopback(one) && !one->is_unplugged &&
           interface_standing_for(host, index) == index &&
           (!is_for_guests(one) || one->is_login || has_other_address_on(from, one));
}

static bool is_repeated(const struct interface_filter *filter, const struct interface *interface)
{
    return table_get(&filter->repeated, interface_address(interface).text) != NULL;
}

static void note_owner(struct interface_filter *filter, struct host *host,
                       const struct interface *interface)
{
    struct subnet_text address = interface_address(interface);
    const struct host *owner = table_get(&filter->owners, address.text);

    if (owner == NULL)
        table_put(&filter->owners, address.text, host);
    else if (!hosts_share_interfaces(owner, host))
        table_put(&filter->repeated, address.text, host);
}

static void note_member(struct interface_filter *filter, const struct host *host,
                        const struct interface *interface)
{
    if (interface->is_unplugged || is_for_guests(interface) || is_repeated(filter, interface) ||
        table_get(&filter->owners, interface_address(interface).text) != host)
        return;
    int count = interface_filter_members(filter, interface) + 1;

    free(table_put(&filter->members, interface_network(interface).text,
                   xmemdup(&count, sizeof count)));
}

void interface_filter_init(struct interface_filter *filter, struct host *const *hosts, int count)
{
    *filter = (struct interface_filter){0};
    for (int i = 0; i < count; i++)
        for (int j = 0; j < hosts[i]->network.interface_count; j++)
            note_owner(filter, hosts[i], &hosts[i]->network.interfaces[j]);
    for (int i = 0; i < count; i++)
        for (int j = 0; j < hosts[i]->network.interface_count; j++)
            if (interface_is_nameable(hosts[i], j))
                note_member(filter, hosts[i], &hosts[i]->network.interfaces[j]);
}

void interface_filter_clear(struct interface_filter *filter)
{
    table_clear(&filter->owners, NULL);
    table_clear(&filter->repeated, NULL);
    table_clear(&filter->members, free);
}

int interface_filter_members(const struct interface_filter *filter,
                             const struct interface *interface)
{
    const int *count = table_get(&filter->members, interface_network(interface).text);

    return count ? *count : 0;
}

/* A container or VM network is rejected even if there is no other host: a spawn may add one, and by
 * then the ranks have published their addresses. It is usable if one of the hosts is such a
 * guest. */
const char *interface_filter_objection(const struct interface_filter *filter,
                                       const struct interface *interface)
{
    if (is_repeated(filter, interface))
        return "is also another host's";
    if (is_for_guests(interface) && interface_filter_members(filter, interface) == 0)
        return "is for the host's own containers or VMs";
    if (interface->drops_own)
        return "drops the host's own traffic";
    return interface->is_unplugged ? "is not plugged in" : NULL;
}
