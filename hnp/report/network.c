#include "hnp/report/network.h"

#include "hnp/network/evidence.h"
#include "hnp/network/pairs.h"
#include "hnp/report/groups.h"
#include "util/alloc.h"

enum {
    MOST_CLIQUES = 6,
    FIRST_USER_PORT = 1024,
};

/* Words to follow "HOST: ". Returns false if there was nothing to choose. */
static bool describe_choice(FILE *out, const struct run_network *network, const struct host *host)
{
    const struct network_choice *choice = run_network_choice(network, host);
    CLEANUP_FREE char *names = choice ? strv_join(&choice->interfaces, ",") : NULL;

    if (network->has_tunnel)
        fputs(network->direct_ip ? "ranks talk through ssh where they cannot connect directly"
                                 : "ranks talk through ssh; from --network",
              out);
    else if (choice && choice->reason)
        fprintf(out, "ranks use %s; %s", names, choice->reason);
    else
        fputs("the libraries choose; no setting would keep them from a bad address", out);
    return network->has_tunnel || (choice && choice->reason);
}

static void print_clique(FILE *out, const char *indent, const struct clique *clique)
{
    CLEANUP(strv_clear) struct strv hosts = {0};
    CLEANUP(strv_clear) struct strv interfaces = {0};

    for (int i = 0; i < clique->count; i++) {
        strv_add(&hosts, clique->members[i].host->name);
        strv_add_once(&interfaces, clique->members[i].interface);
    }
    fprintf(out, "%s%s connect directly, on %s%s\n", indent, format_hosts(&hosts).text,
            format_hosts(&interfaces).text, clique->merits.is_ipv6 ? " by IPv6" : "");
}

static void print_ways(FILE *out, const char *indent, const struct run_network *network)
{
    int count = network->has_tunnel ? network->cliques.count : 0;

    for (int i = 0; i < count && i < MOST_CLIQUES; i++)
        print_clique(out, indent, &network->cliques.items[i]);
    if (count > MOST_CLIQUES)
        fprintf(out, "%sand %d more such groups\n", indent, count - MOST_CLIQUES);
    evidence_print(out, indent, &network->probes);
}

static char *describe_with_variables(const struct run_network *network, const struct host *host)
{
    CLEANUP(strv_clear) struct strv variables = {0};
    struct text text;

    describe_choice(text_open(&text), network, host);
    run_network_variables(network, host, &variables);
    for (int i = 0; i < variables.count; i++)
        fprintf(text.file, "\n      %s", variables.items[i]);
    return text_close(&text);
}

void network_explain(FILE *out, const struct job *job)
{
    const struct run_network *network = &job->run->network;
    CLEANUP(groups_clear) struct groups choices = {0};

    for (int i = 0; i < job->map->host_count; i++) {
        const struct host *host = job->hosts[i].host;

        if (job->map->hosts[i].rank_count && (network->has_tunnel || host->network.stack))
            group_take(&choices, describe_with_variables(network, host), host->name);
    }
    if (choices.keys.count == 0)
        return;
    fputs("  the ranks' network\n", out);
    groups_print(out, "    ", &choices);
    print_ways(out, "    ", network);
}

static void print_remedy(FILE *out, const struct run_network *network)
{
    struct port_range ports = network->wishes.ports;

    fprintf(out, "faster with TCP ports %d-%d open between them",
            ports.first ? ports.first : FIRST_USER_PORT, ports.first ? ports.last : UINT16_MAX);
}

static void print_verdict(FILE *out, const struct network_search *search)
{
    const struct run_network *network = search->network;

    if (network->dead_end) {
        fprintf(out, "An MPI job would fail: %s.\n", network->dead_end);
    } else if (search->is_misleading) {
        fputs("A run would hang, as it tries too few pairs to see these failures; give it "
              "--network ssh.\n",
              out);
    } else if (network->has_tunnel) {
        fputs("A job gets the tunnel; its hosts would be ", out);
        print_remedy(out, network);
        fputs(".\n", out);
    }
}

bool network_print_check(FILE *out, const struct network_search *search)
{
    const struct run_network *network = search->network;
    CLEANUP(groups_clear) struct groups choices = {0};

    for (int i = 0; i < search->request.used.count; i++) {
        const struct host *host = search->request.used.items[i];
        struct text text;
        bool has_choice = describe_choice(text_open(&text), network, host);
        CLEANUP_FREE char *words = text_close(&text);

        if (has_choice)
            group_add(&choices, words, host->name);
    }
    groups_print(out, "", &choices);
    if (network->probes.count == 0)
        return false;
    fprintf(out, "TCP between the hosts (%d paths tried%s):\n", network->probes.count,
            network->hosts.count > ALL_PAIRS_IN_CHECK ? ", a sample" : "");
    print_ways(out, "  ", network);
    print_verdict(out, search);
    return network->dead_end || search->is_misleading;
}

/* The hosts that are outside the largest clique. */
static void list_outsiders(const struct run_network *network, struct host_set *outsiders)
{
    const struct clique *largest = NULL;

    for (int i = 0; i < network->cliques.count; i++)
        if (largest == NULL || network->cliques.items[i].count > largest->count)
            largest = &network->cliques.items[i];
    for (int i = 0; i < network->hosts.count; i++)
        if (largest == NULL || !clique_find(largest, network->hosts.items[i]))
            *APPEND(outsiders->items, outsiders->count) = network->hosts.items[i];
}

void network_note_carried(struct run *run, struct host *one, struct host *other)
{
    struct run_network *network = &run->network;
    CLEANUP(host_set_clear) struct host_set hosts = {0};
    struct text text;

    if (network->has_carried || network->cause == NULL)
        return;
    network->has_carried = true;
    list_outsiders(network, &hosts);
    bool has_rest = hosts.count && hosts.count < network->hosts.count;

    if (hosts.count == 0) {
        *APPEND(hosts.items, hosts.count) = one;
        *APPEND(hosts.items, hosts.count) = other;
        host_set_sort(&hosts);
    }
    fprintf(text_open(&text), "traffic between %s%s goes through ssh, as %s; it would be ",
            host_set_format(&hosts).text, has_rest ? " and the other hosts" : "", network->cause);
    print_remedy(text.file, network);
    CLEANUP_FREE char *line = text_close(&text);

    client_say(&run->request.client, "%s", line);
}
