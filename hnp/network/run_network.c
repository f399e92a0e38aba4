#include "hnp/network/run_network.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/network/relay.h"
#include "util/alloc.h"
#include "util/network/tunnel.h"
#include "util/network/variables.h"

/* Otherwise Open MPI 5 asks the kernel for a route to each peer. It finds none for the tunnel's
 * addresses, and under IPv6 complains of those on its own host. */
#define OPEN_MPI_IGNORES_ROUTES "OMPI_MCA_reachable=weighted"

void run_network_init(struct run_network *network, struct prober *prober,
                      const struct run_spec *spec)
{
    *network = (struct run_network){prober, spec, .has_tunnel = spec->network == NETWORK_SSH};
}

static void free_choice(void *choice)
{
    if (choice)
        choice_clear(choice);
    free(choice);
}

void run_network_clear(struct run_network *network)
{
    strv_clear(&network->wishes.wanted);
    strv_clear(&network->wishes.excluded);
    table_clear(&network->choices, free_choice);
    table_clear(&network->favoured, NULL);
    host_set_clear(&network->hosts);
    probe_list_clear(&network->probes);
    cliques_clear(&network->cliques);
    free(network->cause);
    free(network->dead_end);
    run_network_init(network, network->prober, network->spec);
}

const struct network_wishes *run_network_wishes(struct run_network *network)
{
    const struct run_spec *spec = network->spec;
    struct network_wishes *wishes = &network->wishes;
    CLEANUP(strv_clear) struct strv env = {0};

    if (wishes->are_read)
        return wishes;
    wishes->are_read = true;
    strv_add_all(&env, &spec->inherited);
    env_overlay(&env, spec->program_count ? &spec->programs[0].env : &spec->run_env);
    strv_add_all(&wishes->wanted, &spec->interfaces);
    wishes->source = spec->interfaces.count
                         ? "--iface"
                         : network_variables_stated(&env, spec->torch, &wishes->wanted);
    if (!spec->torch && wishes->source == NULL)
        strv_split(&wishes->excluded, env_get(&env, OPEN_MPI_EXCLUDE), ",");
    network_variables_ports(&env, &wishes->ports.first, &wishes->ports.last);
    return wishes;
}

bool network_is_probed(const struct run_spec *spec)
{
    return spec->network == NETWORK_AUTO && (spec->offer != OFFER_NONE || spec->torch);
}

int network_check_iface(const struct run_spec *spec, const struct host *host, struct error *err)
{
    CLEANUP(choice_clear) struct network_choice choice = {0};

    if (spec->interfaces.count == 0 || !host_has_spoken(host))
        return 0;
    return choice_take_stated(&choice, host, &spec->interfaces, "--iface", err);
}

struct network_choice *run_network_choice(const struct run_network *network,
                                          const struct host *host)
{
    return host->network.stack ? table_get(&network->choices, host->network.stack) : NULL;
}

struct network_choice *run_network_new_choice(struct run_network *network, const struct host *host)
{
    struct network_choice *choice = xcalloc(1, sizeof *choice);

    free_choice(table_put(&network->choices, host->network.stack, choice));
    return choice;
}

struct subnet_text run_network_address(const struct run_network *network, const struct host *host)
{
    const struct network_choice *choice = run_network_choice(network, host);

    if (network->has_tunnel)
        return relay_address(host);
    return choice ? choice->address : (struct subnet_text){""};
}

static void add_for_tunnel(const struct run_network *network, const struct host *host,
                           struct strv *variables)
{
    network_variables_add(variables, &(struct strv){(char *[]){TUNNEL_INTERFACE, NULL}, 1},
                          network->keeps_fabric ? &host->network.rdma_ports : &(struct strv){0});
    strv_add(variables, OPEN_MPI_IGNORES_ROUTES);
    if (!network->keeps_fabric)
        network_variables_add_tcp_only(variables);
}

static bool has_ipv6(const struct host *host, const struct strv *names)
{
    for (int i = 0; i < host->network.interface_count; i++)
        if (interface_is_ipv6(&host->network.interfaces[i]) &&
            strv_has(names, host->network.interfaces[i].name))
            return true;
    return false;
}

static void add_for_choice(const struct network_choice *choice, const struct host *host,
                           struct strv *variables)
{
    network_variables_add(variables, &choice->interfaces, &host->network.rdma_ports);
    /* Open MPI alone uses an interface's IPv6 addresses beside its IPv4 one. */
    if (choice->is_proven && !strchr(choice->address.text, ':') &&
        has_ipv6(host, &choice->interfaces))
        strv_add(variables, "OMPI_MCA_btl_tcp_disable_family=6");
    if (strchr(choice->address.text, ':'))
        strv_add(variables, OPEN_MPI_IGNORES_ROUTES);
}

static bool is_overridden(const struct run_network *network, const char *entry)
{
    if (network->has_tunnel && network_variable_names_interfaces(entry))
        return false;
    return network_variable_is_stated(entry, &network->spec->inherited) ||
           network_variable_is_stated(entry, &network->spec->run_env);
}

void run_network_variables(const struct run_network *network, const struct host *host,
                           struct strv *variables)
{
    const struct network_choice *choice = run_network_choice(network, host);
    CLEANUP(strv_clear) struct strv all = {0};

    if (network->has_tunnel)
        add_for_tunnel(network, host, &all);
    else if (choice && choice->reason)
        add_for_choice(choice, host, &all);
    for (int i = 0; i < all.count; i++)
        if (!is_overridden(network, all.items[i]))
            strv_add(variables, all.items[i]);
}

void run_network_extend_exclusions(const struct run_network *network, const struct host *host,
                                   struct strv *variables)
{
    const struct network_choice *choice = run_network_choice(network, host);
    CLEANUP(strv_clear) struct strv names = {0};

    if (network->has_tunnel || !choice || !choice->is_proven || !network->wishes.excluded.count)
        return;
    strv_add_all(&names, &network->wishes.excluded);
    for (int i = 0; i < host->network.interface_count; i++) {
        const char *name = host->network.interfaces[i].name;

        if (interface_is_nameable(host, i) && !strv_has(&choice->interfaces, name) &&
            !host_lists_interface(host, &names, name))
            strv_add(&names, name);
    }
    if (names.count > network->wishes.excluded.count)
        env_set_list(variables, OPEN_MPI_EXCLUDE, &names, ",");
}
