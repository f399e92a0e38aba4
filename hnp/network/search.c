#include "hnp/network/search.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/hosts/registry.h"
#include "hnp/network/evidence.h"
#include "hnp/network/pairs.h"
#include "util/alloc.h"

enum {
    QUICK_MS = 400,     /* twice, it keeps a wall's cost under a second */
    PATIENT_MS = 1500,  /* for a second SYN, where a failure would end the job */
    MOST_WITNESSES = 3, /* hosts besides the parent's that a spawn's new ones are tried against */
    SUCCESS_SECONDS = 600,
    FAILURE_SECONDS = 60,
    SPAWN_STAGE_SECONDS = 5, /* so that a stalled host with other ranks does not hold a spawn up */
};

static struct context *context_of(const struct network_search *search)
{
    return search->request.used.items[0]->context;
}

static bool has(const struct host_set *set, const struct host *host)
{
    return host_set_place(set, host) >= 0;
}

/* Whether the host's running ranks have published that address. */
static bool is_published(const struct network_search *search, const struct host *host,
                         const struct interface *interface)
{
    const struct network_choice *choice = run_network_choice(search->network, host);
    bool takes_any = host == search->request.parent && search->request.parent_takes_any;

    if (choice->is_proven || (choice->reason && !takes_any))
        return strcmp(choice->address.text, interface_address(interface).text) == 0;
    return choice->reason == NULL || strv_has(&choice->interfaces, interface->name);
}

static bool is_usable(const void *owner, const struct host *host, const struct interface *interface)
{
    const struct network_search *search = owner;
    const struct run_network *network = search->network;

    if (network->has_tunnel && network->direct_ip < 6 && interface_is_ipv6(interface))
        return false;
    if (!network->has_tunnel && !has(&search->fresh, host) && run_network_choice(network, host))
        return is_published(search, host, interface);
    if (search->obeys_wishes)
        return host_lists_interface(host, &network->wishes.wanted, interface->name);
    return !host_lists_interface(host, &network->wishes.excluded, interface->name);
}

static bool has_wanted(const struct host *host, const struct strv *wanted)
{
    for (int i = 0; i < host->network.interface_count; i++)
        if (strcmp(host->network.interfaces[i].name, "lo") != 0 &&
            host_lists_interface(host, wanted, host->network.interfaces[i].name))
            return true;
    return false;
}

static bool is_settled(const struct run_network *network, const struct host *host)
{
    const struct network_choice *choice = run_network_choice(network, host);

    if (network->has_tunnel)
        return has(&network->hosts, host);
    return choice &&
           (!choice->address.text[0] || host_find_address(host, choice->address.text) >= 0);
}

static bool has_one_stack(const struct host_set *hosts)
{
    for (int i = 1; i < hosts->count; i++)
        if (strcmp(hosts->items[i]->network.stack, hosts->items[0]->network.stack) != 0)
            return false;
    return true;
}

static void guess_for(struct run_network *network, const struct host *host,
                      struct guess_terms *terms)
{
    struct network_choice *choice = run_network_new_choice(network, host);
    struct error ignored; /* network_check_iface() reports it */

    if (network->spec->interfaces.count == 0)
        choice_guess(choice, host, terms);
    /* The user's variable says which address a later spawn must reach. */
    if (network->spec->interfaces.count ||
        (terms->for_spawns && choice->reason &&
         has_wanted(host, &run_network_wishes(network)->wanted))) {
        const struct network_wishes *wishes = run_network_wishes(network);

        choice_clear(choice);
        choice_take_stated(choice, host, &wishes->wanted, wishes->source, &ignored);
    }
}

/* Gives a choice to each of the job's hosts that lacks one, without evidence. */
static void guess(struct network_search *search)
{
    const struct search_request *request = &search->request;
    struct run_network *network = search->network;
    struct guess_terms terms = {
        .hosts = request->all,
        .favoured = &network->favoured,
        .for_torch = network->spec->torch,
        .is_alone = has_one_stack(&request->used) && has_one_stack(&request->running),
        .for_spawns = network_is_probed(network->spec),
    };

    for (int i = 0; !network->has_tunnel && i < request->used.count; i++)
        if (!is_settled(network, request->used.items[i]) || (request->parent && !terms.for_spawns))
            guess_for(network, request->used.items[i], &terms);
    interface_filter_clear(&terms.filter);
}

/* Lets go of what a search that is under way holds. */
static void let_go(struct network_search *search)
{
    if (search->holds_network) {
        search->network->is_being_searched = search->holds_network = false;
        context_wake(context_of(search));
    }
    prober_rest(search->network->prober);
}

static void finish(struct network_search *search)
{
    if (search->refusal == NULL)
        guess(search);
    let_go(search);
    search->stage = SEARCH_OVER;
}

static bool is_responsive(const struct host *host)
{
    return host->state == HOST_UP && !host->is_reconnecting && !host_is_silent(host);
}

static bool is_essential(const struct network_search *search, const struct host *host)
{
    return host == search->request.parent || has(&search->request.used, host);
}

/* A host without ranks may well be switched off. */
static bool may_probe(const struct network_search *search, const struct host *host)
{
    return is_essential(search, host) ||
           (has(&search->request.running, host) && is_responsive(host));
}

static void ask(void *owner, struct host *from, struct host *to)
{
    struct network_search *search = owner;

    if ((!has(&search->fresh, from) && !has(&search->fresh, to) && search->stage != SEARCH_RING) ||
        !may_probe(search, from) || !may_probe(search, to))
        return;
    struct probe *probe = prober_ask(search->network->prober, from, to, &search->terms);

    probe_list_add(&search->probes, probe);
    probe_list_add(&search->awaited, probe);
}

static struct probe_terms quick_terms(struct run_network *network, double now)
{
    return (struct probe_terms){run_network_wishes(network)->ports, QUICK_MS, true,
                                now - SUCCESS_SECONDS, now - FAILURE_SECONDS};
}

static void begin_stage(struct network_search *search, int stage)
{
    const struct search_request *request = &search->request;
    bool is_vital = search->obeys_wishes || (request->parent && !search->network->has_tunnel);

    search->stage = stage;
    search->stage_began_at = context_of(search)->now;
    search->answered = 0;
    probe_list_clear(&search->awaited);
    search->terms = quick_terms(search->network, search->began_at);
    search->terms.is_hasty = stage == SEARCH_RING;
    if (request->is_check)
        search->terms.successes_since = search->began_at;
    if (stage == SEARCH_DETAIL && (is_vital || request->is_check)) {
        search->terms.wait_ms = PATIENT_MS;
        search->terms.failures_since = search->began_at;
    }
    if (stage == SEARCH_RING)
        pairs_in_ring(&search->hosts, ask, search);
    else
        pairs_in_detail(&search->hosts, request->is_check ? ALL_PAIRS_IN_CHECK : ALL_PAIRS_LATER,
                        ask, search);
}

/* Hosts that share their interfaces need no probes between them, and one stands for all. */
static bool enlist(struct network_search *search, struct table *stacks, struct host *host)
{
    struct error ignored;

    if (host->network.interface_count == 0 || table_get(stacks, host->network.stack) ||
        network_check_iface(search->network->spec, host, &ignored) < 0)
        return false;
    table_put(stacks, host->network.stack, host);
    *APPEND(search->hosts.items, search->hosts.count) = host;
    if (!is_settled(search->network, host))
        *APPEND(search->fresh.items, search->fresh.count) = host;
    return true;
}

static void enlist_hosts(struct network_search *search)
{
    const struct search_request *request = &search->request;
    struct run_network *network = search->network;
    const struct host_set *others = network->has_tunnel ? &network->hosts : &request->running;
    struct table stacks = {0};

    search->hosts.count = search->fresh.count = 0;
    if (request->parent)
        enlist(search, &stacks, request->parent);
    for (int i = 0; i < request->used.count; i++)
        enlist(search, &stacks, request->used.items[i]);
    for (int i = 0, witnesses = 0; search->fresh.count && i < others->count; i++) {
        struct host *host = others->items[i];

        if (is_settled(network, host) &&
            (network->has_tunnel || (witnesses < MOST_WITNESSES && is_responsive(host))))
            witnesses += enlist(search, &stacks, host);
    }
    table_clear(&stacks, NULL);
    host_set_sort(&search->hosts);
    host_set_sort(&search->fresh);
}

/* A search in a tunnel replaces the run's cliques, so it must begin from those of the last. */
static void start(struct network_search *search)
{
    struct run_network *network = search->network;

    if (search->request.used.count && network_is_probed(network->spec))
        enlist_hosts(search);
    if (search->hosts.count < 2 || search->fresh.count == 0) {
        finish(search);
        return;
    }
    if (network->is_being_searched)
        return;
    network->is_being_searched = search->holds_network = network->has_tunnel;
    search->began_at = context_of(search)->now;
    search->obeys_wishes = !network->has_tunnel && run_network_wishes(network)->source;
    for (int i = 0; search->obeys_wishes && i < search->hosts.count; i++)
        search->obeys_wishes = has_wanted(search->hosts.items[i], &network->wishes.wanted);
    for (int i = 0; network->has_tunnel && i < network->probes.count; i++)
        if (has(&search->hosts, network->probes.items[i]->from) &&
            has(&search->hosts, network->probes.items[i]->to))
            probe_list_add(&search->probes, network->probes.items[i]);
    begin_stage(search, network->has_tunnel ? SEARCH_DETAIL : SEARCH_RING);
}

void search_begin(struct network_search *search, struct run_network *network,
                  struct search_request request)
{
    *search = (struct network_search){SEARCH_WAITING, network, .request = request};
    start(search);
}

static bool is_stage_over(struct network_search *search)
{
    while (search->answered < search->awaited.count &&
           search->awaited.items[search->answered]->attempt == NULL)
        search->answered++;
    return search->answered == search->awaited.count ||
           (search->request.parent &&
            context_is_due(context_of(search), search->stage_began_at + SPAWN_STAGE_SECONDS));
}

/* Leaves out the hosts that are lost, and the witnesses that have not answered. Returns whether the
 * probes between those that remain all have an answer. */
static bool drop_absent_hosts(struct network_search *search)
{
    CLEANUP(host_set_clear) struct host_set unsure = {0};
    bool is_complete = true;
    int kept = 0;

    for (int i = 0; i < search->awaited.count; i++) {
        const struct probe *probe = search->awaited.items[i];

        if (probe->is_answered && probe->attempt == NULL)
            continue;
        *APPEND(unsure.items, unsure.count) = probe->from;
        *APPEND(unsure.items, unsure.count) = probe->to;
        is_complete &= !(is_essential(search, probe->from) && is_essential(search, probe->to) &&
                         probe->from->state == HOST_UP && probe->to->state == HOST_UP);
    }
    host_set_sort(&unsure);
    for (int i = 0; i < search->hosts.count; i++) {
        struct host *host = search->hosts.items[i];

        if (host->state == HOST_UP &&
            (search->network->has_tunnel || is_essential(search, host) || !has(&unsure, host)))
            search->hosts.items[kept++] = host;
    }
    search->hosts.count = kept;
    return is_complete;
}

static bool shares_subnet(const struct host *one, const struct host *other)
{
    for (int i = 0; i < one->network.interface_count; i++)
        for (int j = 0; j < other->network.interface_count; j++)
            if (interface_is_worth_dialling(one, i, other) &&
                interface_matches(&other->network.interfaces[j],
                                  one->network.interfaces[i].address))
                return true;
    return false;
}

/* A firewall for TCP does not stop RDMA, and hosts of one subnet are likely on one fabric. */
static bool may_share_fabric(const struct host_set *hosts)
{
    for (int i = 0; i < hosts->count; i++)
        if (hosts->items[i]->network.rdma_ports.count == 0 ||
            !shares_subnet(hosts->items[0], hosts->items[i]))
            return false;
    return true;
}

/* `whole` may be NULL if the user has named the interfaces. */
static void settle(struct network_search *search, const struct cliques *cliques,
                   const struct clique *whole)
{
    struct run_network *network = search->network;
    struct error ignored; /* each host has one of them */

    for (int i = 0; i < search->hosts.count; i++) {
        const struct host *host = search->hosts.items[i];
        bool is_fresh = has(&search->fresh, host) || !run_network_choice(network, host);
        struct network_choice *choice =
            is_fresh ? run_network_new_choice(network, host) : run_network_choice(network, host);

        if (is_fresh && search->obeys_wishes)
            choice_take_stated(choice, host, &network->wishes.wanted, network->wishes.source,
                               &ignored);
        else if (is_fresh)
            choice_take_proven(choice, host, cliques, whole, network->spec->torch);
        if (whole)
            choice_prefer(choice, clique_find(whole, host));
    }
}

static char *describe_dead_end(const struct network_search *search, const char *cause)
{
    if (search->obeys_wishes)
        return xasprintf("%s; name another network in %s, or none, or add --network direct if only "
                         "the ranks' own ports are open",
                         cause, search->network->wishes.source);
    return xasprintf("%s, and the run has no tunnel; start it with --network ssh, or with --iface "
                     "and a network that joins all its hosts",
                     cause);
}

/* The user may name an alias, or a second address, which muster itself would not choose. */
static bool has_whole_ipv4(const struct cliques *cliques, const struct host_set *hosts)
{
    for (int i = 0; i < cliques->count; i++)
        if (cliques->items[i].count == hosts->count && !cliques->items[i].merits.is_ipv6)
            return true;
    return false;
}

static bool has_wanted_fabric(const struct network_search *search)
{
    const struct strv *wanted = &search->network->wishes.wanted;

    for (int i = 0; i < search->hosts.count; i++) {
        bool has_port = false;

        for (int j = 0; j < wanted->count; j++)
            has_port |= strv_has(&search->hosts.items[i]->network.rdma_ports, wanted->items[j]);
        if (!has_port)
            return false;
    }
    return true;
}

static void do_without_network(struct network_search *search, struct cliques *cliques,
                               bool is_complete)
{
    struct run_network *network = search->network;
    CLEANUP_FREE char *failure = evidence_of_obstacle(&search->probes, is_usable, search);
    const char *cause = failure       ? failure
                        : is_complete ? "no network that the libraries can use joins the hosts"
                                      : "a host had no free port for the probes";
    bool is_fabric_wanted = has_wanted_fabric(search);
    bool has_fabric = is_fabric_wanted || may_share_fabric(&search->hosts);

    if (search->request.parent == NULL && !search->obeys_wishes && !is_fabric_wanted) {
        network->direct_ip = cliques_prefer_ipv4(cliques) ? 6 : 4;
        network->has_tunnel = true;
        network->keeps_fabric = has_fabric;
        network->cause = xstrdup(cause);
        return;
    }
    /* What the user has named is doubted only for a failure, as it may not have been dialled. */
    bool may_work = search->obeys_wishes && (!failure || has_whole_ipv4(cliques, &search->hosts));

    if (is_complete && !has_fabric && !may_work)
        *(search->request.parent ? &search->refusal : &network->dead_end) =
            describe_dead_end(search, cause);
    if (search->obeys_wishes && search->refusal == NULL)
        settle(search, cliques, NULL);
}

/* Hands the hosts, the evidence and the cliques to the run. */
static void record(struct network_search *search, struct cliques cliques)
{
    struct run_network *network = search->network;

    host_set_clear(&network->hosts);
    probe_list_clear(&network->probes);
    cliques_clear(&network->cliques);
    network->hosts = search->hosts;
    network->probes = search->probes;
    network->cliques = cliques;
    search->hosts = (struct host_set){0};
    search->probes = (struct probe_list){0};
    search->has_new_cliques = network->has_tunnel;
    probe_list_clear(&search->awaited);
}

static bool is_refuted(const struct clique *clique, const struct probe_list *probes)
{
    for (int i = 0; clique && i < probes->count; i++) {
        const struct clique_member *member = clique_find(clique, probes->items[i]->to);

        if (member &&
            dial_has_failed(probe_result(probes->items[i], subnet_address(&member->address).text)))
            return true;
    }
    return false;
}

static void end_stage(struct network_search *search)
{
    bool is_complete = drop_absent_hosts(search);
    struct cliques cliques = cliques_find(&search->hosts, &search->probes, is_usable, search);
    const struct clique *whole = cliques_whole(&cliques, &search->hosts);
    bool has_pairs = search->hosts.count > 1;

    if (search->stage == SEARCH_RING && has_pairs && (!whole || search->request.is_check)) {
        search->ring = cliques;
        begin_stage(search, SEARCH_DETAIL);
        return;
    }
    search->is_misleading =
        is_refuted(cliques_whole(&search->ring, &search->hosts), &search->probes);
    if (!search->network->has_tunnel && whole)
        settle(search, &cliques, whole);
    else if (!search->network->has_tunnel && has_pairs)
        do_without_network(search, &cliques, is_complete);
    record(search, cliques);
    finish(search);
}

bool search_advance(struct network_search *search)
{
    if (search->stage == SEARCH_WAITING && !search->network->is_being_searched)
        start(search);
    while ((search->stage == SEARCH_RING || search->stage == SEARCH_DETAIL) &&
           is_stage_over(search))
        end_stage(search);
    return search->stage == SEARCH_OVER;
}

void search_clear(struct network_search *search)
{
    if (search->stage == SEARCH_RING || search->stage == SEARCH_DETAIL)
        let_go(search);
    cliques_clear(&search->ring);
    host_set_clear(&search->request.used);
    host_set_clear(&search->request.running);
    host_set_clear(&search->request.all);
    host_set_clear(&search->hosts);
    host_set_clear(&search->fresh);
    probe_list_clear(&search->probes);
    probe_list_clear(&search->awaited);
    free(search->refusal);
}

static void ask_ahead(struct run_network *network, struct host *from, struct host *to)
{
    if (from->state == HOST_UP && to->state == HOST_UP && from->network.interface_count &&
        to->network.interface_count && strcmp(from->network.stack, to->network.stack) != 0) {
        struct probe_terms terms = quick_terms(network, from->context->now);

        prober_ask(network->prober, from, to, &terms);
    }
}

void search_ahead(struct run_network *network, struct host *host)
{
    struct host *const *hosts = host->registry->hosts;
    int count = host->registry->count, steps = count <= ALL_PAIRS_AT_FIRST ? count - 1 : 1;

    for (int step = 1; step <= steps; step++) {
        ask_ahead(network, host, hosts[(host->index + step) % count]);
        ask_ahead(network, hosts[(host->index + count - step) % count], host);
    }
}
