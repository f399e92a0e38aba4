#include "hnp/network/cliques.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

enum {
    FIRST_DELAY_CLASS_MICROSECONDS = 2000
};

/* One address of one host. */
struct node {
    const struct host *host;
    int interface; /* its index there */
    int parent;    /* for union-find */
    int edges;
    long microseconds; /* their total */
    bool is_usable, is_reached, is_doubtful;
};

/* An open connection whose reverse is not known to fail. */
struct edge {
    int from, to, microseconds;
    bool is_mutual; /* the reverse is known to be open */
};

struct graph {
    const struct host_set *hosts;
    const struct probe_list *probes;
    int *first; /* for each host, its first node; and after them the count of nodes */
    struct node *nodes;
    struct edge *edges;
    int edge_count;
};

static const struct interface *interface_of(const struct node *node)
{
    return &node->host->network.interfaces[node->interface];
}

static void add_nodes(struct graph *graph, interface_test *is_usable, const void *owner)
{
    int count = 0;

    graph->first = xcalloc((size_t)graph->hosts->count + 1, sizeof *graph->first);
    for (int place = 0; place < graph->hosts->count; place++) {
        const struct host *host = graph->hosts->items[place];

        for (int i = 0; i < host->network.interface_count; i++)
            *APPEND(graph->nodes, count) = (struct node){
                host, i, .is_usable = is_usable(owner, host, &host->network.interfaces[i])};
        graph->first[place + 1] = count;
    }
}

/* -1 unless the host at `place` has that address, and it is usable. */
static int target_node(const struct graph *graph, int place, const char *address)
{
    int index = host_find_address(graph->hosts->items[place], address);

    return index >= 0 && graph->nodes[graph->first[place] + index].is_usable
               ? graph->first[place] + index
               : -1;
}

/* The kernel chose the probe's source. If ranks may not use that, they bind another. */
static int source_node(const struct graph *graph, int place, const char *source)
{
    const struct host *host = graph->hosts->items[place];
    int index = host_find_address(host, source), first = graph->first[place];

    if (index < 0)
        return -1;
    index = interface_standing_for(host, index);
    if (graph->nodes[first + index].is_usable)
        return first + index;
    for (int node = first; node < graph->first[place + 1]; node++)
        if (graph->nodes[node].is_usable && interface_is_nameable(host, node - first) &&
            interface_is_ipv6(interface_of(&graph->nodes[node])) == (strchr(source, ':') != NULL))
            return node;
    return -1;
}

static void add_edges(struct graph *graph, const struct probe *probe)
{
    int from = host_set_place(graph->hosts, probe->from);
    int to = host_set_place(graph->hosts, probe->to);
    const struct probe *reverse = probe_list_find(graph->probes, probe->to, probe->from);

    for (int i = 0; from >= 0 && to >= 0 && i < probe->count; i++) {
        const struct probed_address *tried = &probe->addresses[i];
        struct edge edge = {source_node(graph, from, tried->source.text),
                            target_node(graph, to, tried->address.text),
                            .microseconds = tried->microseconds};

        if (tried->result != DIAL_OPEN || edge.from < 0 || edge.to < 0)
            continue;
        enum dial_result back =
            probe_result(reverse, interface_address(interface_of(&graph->nodes[edge.from])).text);

        edge.is_mutual = back == DIAL_OPEN;
        if (!dial_has_failed(back))
            *APPEND(graph->edges, graph->edge_count) = edge;
    }
}

static int root_of(struct graph *graph, int node)
{
    while (graph->nodes[node].parent != node)
        node = graph->nodes[node].parent = graph->nodes[graph->nodes[node].parent].parent;
    return node;
}

static void join_nodes(struct graph *graph)
{
    for (int i = 0; i < graph->first[graph->hosts->count]; i++) {
        graph->nodes[i].parent = i;
        graph->nodes[i].edges = 0;
        graph->nodes[i].microseconds = 0;
        graph->nodes[i].is_reached = false;
    }
    for (const struct edge *edge = graph->edges; edge && edge < graph->edges + graph->edge_count;
         edge++) {
        struct node *from = &graph->nodes[edge->from], *to = &graph->nodes[edge->to];
        int root = root_of(graph, edge->to);

        if (from->is_doubtful || to->is_doubtful)
            continue;
        graph->nodes[root_of(graph, edge->from)].parent = root;
        to->is_reached = true;
        to->edges++;
        to->microseconds += edge->microseconds;
        from->edges++;
        from->microseconds += edge->microseconds;
    }
}

static bool is_on_network(struct graph *graph, int place, int root)
{
    for (int node = graph->first[place]; node < graph->first[place + 1]; node++)
        if (root_of(graph, node) == root)
            return true;
    return false;
}

static void note_doubts(struct graph *graph, const struct probe *probe)
{
    int from = host_set_place(graph->hosts, probe->from);
    int to = host_set_place(graph->hosts, probe->to);

    for (int i = 0; from >= 0 && to >= 0 && i < probe->count; i++) {
        int node = target_node(graph, to, probe->addresses[i].address.text);

        if (node >= 0 && probe->addresses[i].result != DIAL_OPEN)
            graph->nodes[node].is_doubtful |= is_on_network(graph, from, root_of(graph, node));
    }
}

static void add_member(struct clique *clique, const struct node *node)
{
    const struct interface *interface = interface_of(node);
    struct clique_member *member = APPEND(clique->members, clique->count);
    struct clique_merits *merits = &clique->merits;

    *member = (struct clique_member){node->host, .address = interface_subnet(interface)};
    snprintf(member->interface, sizeof member->interface, "%s", interface->name);
    clique->is_nameable = (clique->is_nameable || clique->count == 1) && !interface->drops_own &&
                          interface_is_nameable(node->host, node->interface);
    if (interface->speed && (merits->speed == 0 || interface->speed < merits->speed))
        merits->speed = interface->speed;
    merits->is_vpn |= interface->is_vpn;
    merits->is_routed |= !subnet_contains(&clique->members[0].address, &member->address);
    merits->is_ipv6 = interface_is_ipv6(interface);
    merits->logins += interface->is_login;
}

static int delay_class(long microseconds)
{
    int class = 0;

    for (long bound = FIRST_DELAY_CLASS_MICROSECONDS; microseconds >= bound; bound *= 4)
        class ++;
    return class;
}

static bool is_better_node(const struct node *one, const struct node *other)
{
    bool is_nameable = interface_is_nameable(one->host, one->interface);

    if (is_nameable != interface_is_nameable(other->host, other->interface))
        return is_nameable;
    return one->edges != other->edges ? one->edges > other->edges : one < other;
}

/* Whether the node stands for its host, which may have several addresses on one network. */
static bool is_chosen(struct graph *graph, int place, int node)
{
    for (int other = graph->first[place]; other < graph->first[place + 1]; other++)
        if (graph->nodes[other].is_reached && root_of(graph, other) == root_of(graph, node) &&
            is_better_node(&graph->nodes[other], &graph->nodes[node]))
            return false;
    return graph->nodes[node].is_reached;
}

static void add_networks(struct cliques *cliques, struct graph *graph)
{
    int count = graph->first[graph->hosts->count];
    CLEANUP_FREE struct clique *by_root = xcalloc((size_t)count, sizeof *by_root);
    CLEANUP_FREE long *microseconds = xcalloc((size_t)count, sizeof *microseconds);

    for (int place = 0; place < graph->hosts->count; place++) {
        for (int i = graph->first[place]; i < graph->first[place + 1]; i++) {
            if (!is_chosen(graph, place, i))
                continue;
            add_member(&by_root[root_of(graph, i)], &graph->nodes[i]);
            microseconds[root_of(graph, i)] += graph->nodes[i].microseconds / graph->nodes[i].edges;
        }
    }
    for (int i = 0; i < count; i++) {
        if (by_root[i].count < 2) {
            free(by_root[i].members);
            continue;
        }
        by_root[i].merits.delay_class = delay_class(microseconds[i] / by_root[i].count);
        *APPEND(cliques->items, cliques->count) = by_root[i];
    }
}

static void add_proven_pairs(struct cliques *cliques, const struct graph *graph)
{
    for (int i = 0; i < graph->edge_count; i++) {
        const struct edge *edge = &graph->edges[i];
        const struct node *from = &graph->nodes[edge->from], *to = &graph->nodes[edge->to];
        struct clique pair = {.merits.delay_class = delay_class(edge->microseconds)};

        if (!edge->is_mutual || from > to || !(from->is_doubtful || to->is_doubtful))
            continue;
        add_member(&pair, from);
        add_member(&pair, to);
        *APPEND(cliques->items, cliques->count) = pair;
    }
}

static int compare_cliques(const void *first, const void *second)
{
    const struct clique *one = first, *other = second;
    const struct clique_merits *a = &one->merits, *b = &other->merits;
    const int differences[] = {
        a->delay_class - b->delay_class, b->speed - a->speed,     a->is_vpn - b->is_vpn,
        a->is_routed - b->is_routed,     a->is_ipv6 - b->is_ipv6, b->logins - a->logins,
        other->count - one->count,
    };

    for (int i = 0; i < COUNT_OF(differences); i++)
        if (differences[i])
            return differences[i];
    return memcmp(one->members[0].address.address, other->members[0].address.address,
                  sizeof one->members[0].address.address);
}

struct cliques cliques_find(const struct host_set *hosts, const struct probe_list *probes,
                            interface_test *is_usable, const void *owner)
{
    struct graph graph = {.hosts = hosts, .probes = probes};
    struct cliques cliques = {0};

    add_nodes(&graph, is_usable, owner);
    if (graph.nodes) {
        for (int i = 0; i < probes->count; i++)
            add_edges(&graph, probes->items[i]);
        join_nodes(&graph);
        for (int i = 0; i < probes->count; i++)
            note_doubts(&graph, probes->items[i]);
        join_nodes(&graph);
        add_networks(&cliques, &graph);
        add_proven_pairs(&cliques, &graph);
    }
    if (cliques.count)
        qsort(cliques.items, (size_t)cliques.count, sizeof *cliques.items, compare_cliques);
    free(graph.first);
    free(graph.nodes);
    free(graph.edges);
    return cliques;
}

void cliques_clear(struct cliques *cliques)
{
    for (int i = 0; i < cliques->count; i++)
        free(cliques->items[i].members);
    free(cliques->items);
    *cliques = (struct cliques){0};
}

const struct clique *cliques_whole(const struct cliques *cliques, const struct host_set *hosts)
{
    for (int i = 0; i < cliques->count; i++)
        if (cliques->items[i].count == hosts->count && cliques->items[i].is_nameable)
            return &cliques->items[i];
    return NULL;
}

static bool contains(const struct clique *clique, const struct clique *part)
{
    for (int i = 0; i < part->count; i++)
        if (!clique_find(clique, part->members[i].host))
            return false;
    return true;
}

static bool has_ipv4_cover(const struct cliques *cliques, const struct clique *clique)
{
    for (int i = 0; i < cliques->count; i++)
        if (!cliques->items[i].merits.is_ipv6 && contains(&cliques->items[i], clique))
            return true;
    return false;
}

bool cliques_prefer_ipv4(struct cliques *cliques)
{
    struct cliques kept = {0}, dropped = {0};
    bool has_ipv6 = false;

    for (int i = 0; i < cliques->count; i++) {
        const struct clique *clique = &cliques->items[i];
        struct cliques *list =
            clique->merits.is_ipv6 && has_ipv4_cover(cliques, clique) ? &dropped : &kept;

        *APPEND(list->items, list->count) = *clique;
        has_ipv6 |= list == &kept && clique->merits.is_ipv6;
    }
    cliques_clear(&dropped);
    free(cliques->items);
    *cliques = kept;
    return has_ipv6;
}

static int compare_member(const void *host, const void *member)
{
    return ((const struct host *)host)->index - ((const struct clique_member *)member)->host->index;
}

const struct clique_member *clique_find(const struct clique *clique, const struct host *host)
{
    return bsearch(host, clique->members, (size_t)clique->count, sizeof *clique->members,
                   compare_member);
}
