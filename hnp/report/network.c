#include "hnp/report/network.h"

#include "hnp/base/format.h"
#include "hnp/report/groups.h"
#include "util/alloc.h"

enum {
    MOST_OBSTACLES = 8
};

static char *describe_choice(const struct job_host *at, const struct run_spec *spec)
{
    CLEANUP(strv_clear) struct strv variables = {0};
    struct text text;
    FILE *out = text_open(&text);
    CLEANUP_FREE char *words = network_choice_words(&at->network, spec);

    fputs(words, out);
    network_choice_variables(&at->network, at->host, spec, &variables);
    for (int i = 0; i < variables.count; i++)
        fprintf(out, "\n      %s", variables.items[i]);
    return text_close(&text);
}

void network_explain(FILE *out, const struct job *job)
{
    CLEANUP(groups_clear) struct groups choices = {0};

    for (int i = 0; i < job->map->host_count; i++) {
        const struct job_host *at = &job->hosts[i];

        if (job->map->hosts[i].rank_count && (at->network.reason || at->host->network.stack))
            group_take(&choices, describe_choice(at, job->request->spec), at->host->name);
    }
    if (choices.keys.count)
        fputs("  the ranks' network\n", out);
    groups_print(out, "    ", &choices);
}

/* The host's interface with the dial's address; NULL if that is gone by now. */
static const struct interface *interface_of(const struct probed_address *dial)
{
    const struct host_network *network = &dial->to->network;

    for (int i = 0; i < network->interface_count; i++)
        if (interface_matches(&network->interfaces[i], dial->address.text))
            return &network->interfaces[i];
    return NULL;
}

/* Whether each pair was tried within `subnet`, and got through. */
static bool serves_all(const struct reachability *probe, const char *subnet)
{
    for (const struct probed_host *from = probe->hosts; from < probe->hosts + probe->host_count;
         from++) {
        bool served = false;

        for (int i = 0; i < from->dial_count; i++) {
            const struct probed_address *dial = &from->dials[i];

            served |= interface_of(dial) && interface_matches(interface_of(dial), subnet) &&
                      (dial->result == DIAL_ACCEPTED ||
                       (dial->result == DIAL_CLOSED && !dial->is_ranks_port));
            if (i + 1 < from->dial_count && dial[1].to == dial->to)
                continue;
            if (!served)
                return false;
            served = false;
        }
    }
    return true;
}

static struct subnet_text open_subnet(const struct reachability *probe)
{
    const struct host *host = probe->hosts[0].host;

    for (int i = 0; i < host->network.interface_count; i++) {
        struct subnet_text network = interface_network(&host->network.interfaces[i]);

        if (interface_is_candidate(host, i) && serves_all(probe, network.text))
            return network;
    }
    return (struct subnet_text){"NAME|SUBNET"};
}

static void group_obstacles(const struct reachability *probe, const struct probed_host *from,
                            struct groups *obstacles)
{
    for (int i = 0; i < from->dial_count; i++) {
        const struct probed_address *dial = &from->dials[i];
        const struct interface *interface = interface_of(dial);
        const char *why = reachability_obstacle(probe, from, i);

        if (why)
            group_take(obstacles,
                       xasprintf("%s at %s on %s: %s", dial->to->name, dial->address.text,
                                 interface ? interface->name : "?", why),
                       from->host->name);
    }
}

bool network_print_obstacles(FILE *out, const char *heading, const struct reachability *probe)
{
    CLEANUP(groups_clear) struct groups obstacles = {0};

    for (int i = 0; i < probe->host_count; i++)
        group_obstacles(probe, &probe->hosts[i], &obstacles);
    int count = obstacles.keys.count;

    if (count)
        fprintf(out, "%s\n", heading);
    for (int i = 0; i < count && i < MOST_OBSTACLES; i++)
        fprintf(out, "  %s cannot reach %s\n",
                format_hosts(table_get(&obstacles.hosts, obstacles.keys.items[i])).text,
                obstacles.keys.items[i]);
    if (count > MOST_OBSTACLES)
        fprintf(out, "  and %d more such addresses\n", count - MOST_OBSTACLES);
    if (count)
        fprintf(out,
                "  Choose another network with --iface %s, or carry the ranks' traffic with "
                "--network ssh.\n",
                open_subnet(probe).text);
    return count > 0;
}
