/* The choice of a network as a pure function: hnp/network/pairs.h and cliques.h, on seeded random
 * networks whose true connections are known. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/network/cliques.h"
#include "hnp/network/evidence.h"
#include "hnp/network/pairs.h"
#include "util/alloc.h"

#undef fail
#include <cmocka.h>

enum {
    MOST_HOSTS = 300,
    NETWORKS = 3,
    SEEDS = 3000,
};

/* A host's port on one network. Those at different sites have no connection, whatever their
 * addresses say. */
struct port {
    bool exists, is_walled;
    int site;
    char address[32];
};

struct made_up {
    unsigned seed, random;
    struct host hosts[MOST_HOSTS];
    struct interface interfaces[MOST_HOSTS][NETWORKS];
    struct port ports[MOST_HOSTS][NETWORKS];
    int speeds[NETWORKS];
    int cut_from, cut_to; /* one pair that a rule parts on network 0, in one direction; or -1 */
    struct host_set set;
    struct probe_list probes;
};

static const char *const names[NETWORKS] = {"net0", "net1", "net2"};

#define expect(self, condition)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %u: %s", (self)->seed, #condition);                                     \
    } while (0)

static int pick(struct made_up *self, int bound)
{
    return rand_r(&self->random) % bound;
}

static void plug_in(struct made_up *self, int host, int network, struct port port, int number)
{
    struct host_network *own = &self->hosts[host].network;
    struct port *kept = &self->ports[host][network];

    *kept = port;
    kept->exists = true;
    snprintf(kept->address, sizeof kept->address, "10.%d.%d.%d/16", network, number / 200,
             number % 200 + 1);
    own->interfaces[own->interface_count++] =
        (struct interface){names[network], kept->address, .speed = self->speeds[network]};
}

static struct made_up *make_hosts(unsigned seed, int count)
{
    struct made_up *self = xcalloc(1, sizeof *self);

    self->seed = seed;
    self->random = seed * 2654435761U;
    self->cut_from = self->cut_to = -1;
    for (int i = 0; i < count; i++) {
        self->hosts[i] = (struct host){
            .index = i, .name = xasprintf("n%d", i), .network.interfaces = self->interfaces[i]};
        *APPEND(self->set.items, self->set.count) = &self->hosts[i];
    }
    return self;
}

static void free_hosts(struct made_up *self)
{
    for (int i = 0; i < self->set.count; i++)
        free(self->hosts[i].name);
    probe_list_clear(&self->probes);
    host_set_clear(&self->set);
    free(self);
}

/* Each site numbers its hosts from the start, as homes do. */
static void add_random_network(struct made_up *self, int network)
{
    int sites = pick(self, 3) ? 1 : 2 + pick(self, 2), next[3] = {0};
    bool has_absent = pick(self, 4) == 0, has_walls = pick(self, 3) == 0;

    self->speeds[network] = (int[]){100, 1000, 25000}[pick(self, 3)];
    for (int i = 0; i < self->set.count; i++) {
        struct port port = {.is_walled = has_walls && pick(self, 5) == 0, pick(self, sites)};

        if (!has_absent || pick(self, 4))
            plug_in(self, i, network, port, next[port.site]++);
    }
}

static bool reaches(const struct made_up *self, int from, int to, int network)
{
    const struct port *near = &self->ports[from][network], *far = &self->ports[to][network];

    return near->exists && far->exists && near->site == far->site && !far->is_walled &&
           !(network == 0 && from == self->cut_from && to == self->cut_to);
}

static bool are_joined(const struct made_up *self, int one, int other, int network)
{
    return reaches(self, one, other, network) && reaches(self, other, one, network);
}

static struct subnet_text plain_address(const struct port *port)
{
    return interface_address(&(struct interface){.address = port->address});
}

static void probe(void *owner, struct host *from, struct host *to)
{
    struct made_up *self = owner;
    struct probe *new = xmemdup(&(struct probe){from, to, .is_answered = true}, sizeof *new);

    for (int network = 0; network < NETWORKS; network++) {
        if (!self->ports[to->index][network].exists)
            continue;
        struct probed_address *tried = APPEND(new->addresses, new->count);

        snprintf(tried->interface, sizeof tried->interface, "%s", names[network]);
        tried->address = plain_address(&self->ports[to->index][network]);
        tried->result = host_find_address(from, tried->address.text) >= 0 ? DIAL_OWN : DIAL_SILENT;
        if (reaches(self, from->index, to->index, network)) {
            tried->result = DIAL_OPEN;
            tried->source = plain_address(&self->ports[from->index][network]);
        }
    }
    probe_list_add(&self->probes, new);
}

static bool is_any(const void *owner, const struct host *host, const struct interface *interface)
{
    (void)owner, (void)host, (void)interface;
    return true;
}

/* As hnp/network/search.c goes about it. */
static struct cliques choose(struct made_up *self)
{
    int count = self->set.count;

    pairs_in_ring(&self->set, probe, self);
    expect(self, self->probes.count == (count > ALL_PAIRS_AT_FIRST ? count : count * (count - 1)));
    struct cliques cliques = cliques_find(&self->set, &self->probes, is_any, NULL);

    if (cliques_whole(&cliques, &self->set))
        return cliques;
    cliques_clear(&cliques);
    pairs_in_detail(&self->set, ALL_PAIRS_LATER, probe, self);
    expect(self, self->probes.count <= 16 * (NETWORKS + 1) * count);
    return cliques_find(&self->set, &self->probes, is_any, NULL);
}

static int network_of(const struct clique *clique)
{
    return clique->members[0].address.address[1];
}

static void expect_true_cliques(const struct made_up *self, const struct cliques *cliques)
{
    for (int i = 0; i < cliques->count; i++) {
        const struct clique *clique = &cliques->items[i];

        for (int a = 0; a < clique->count; a++)
            for (int b = 0; b < a; b++)
                expect(self, are_joined(self, clique->members[a].host->index,
                                        clique->members[b].host->index, network_of(clique)));
    }
}

/* The speed of the fastest network that joins all hosts; 0 for none. */
static int best_speed(const struct made_up *self)
{
    int best = 0;

    for (int network = 0; network < NETWORKS; network++) {
        bool joins = self->speeds[network] > best;

        for (int a = 0; a < self->set.count; a++)
            for (int b = 0; b < a; b++)
                joins &= are_joined(self, a, b, network);
        best = joins ? self->speeds[network] : best;
    }
    return best;
}

static bool share_clique(const struct made_up *self, const struct cliques *cliques, int a, int b)
{
    for (int i = 0; i < cliques->count; i++)
        if (clique_find(&cliques->items[i], &self->hosts[a]) &&
            clique_find(&cliques->items[i], &self->hosts[b]))
            return true;
    return false;
}

static void expect_no_needless_tunnel(const struct made_up *self, const struct cliques *cliques)
{
    for (int a = 0; a < self->set.count; a++)
        for (int b = 0; b < a; b++)
            for (int network = 0; network < NETWORKS; network++)
                expect(self, !are_joined(self, a, b, network) || share_clique(self, cliques, a, b));
}

static void test_random_networks(void **state)
{
    int wholes = 0, splits = 0;

    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        int count = 2 + (int)(seed % 4 ? seed / 4 % 15 : seed / 4 % 60);
        struct made_up *self = make_hosts(seed, count);

        for (int network = pick(self, NETWORKS); network >= 0; network--)
            add_random_network(self, network);
        if (count <= ALL_PAIRS_AT_FIRST && pick(self, 2)) { /* a ring could miss it */
            self->cut_from = pick(self, count);
            self->cut_to = (self->cut_from + 1 + pick(self, count - 1)) % count;
        }
        struct cliques cliques = choose(self);
        const struct clique *whole = cliques_whole(&cliques, &self->set);

        expect_true_cliques(self, &cliques);
        expect(self, (whole ? whole->merits.speed : 0) == best_speed(self));
        if (whole == NULL && count <= ALL_PAIRS_LATER)
            expect_no_needless_tunnel(self, &cliques);
        wholes += whole != NULL;
        splits += whole == NULL && cliques.count > 1;
        cliques_clear(&cliques);
        free_hosts(self);
    }
    assert_true(wholes > SEEDS / 4 && splits > SEEDS / 10);
}

static void test_300_hosts_in_two_racks_and_a_laptop_fit_a_screen(void **state)
{
    struct made_up *self = make_hosts(0, MOST_HOSTS);
    struct text text;

    (void)state;
    plug_in(self, 0, 0, (struct port){.is_walled = true}, 0);
    for (int i = 1; i < MOST_HOSTS; i++)
        plug_in(self, i, i < 200 ? 0 : 1, (struct port){0}, i);
    struct cliques cliques = choose(self);

    assert_int_equal(cliques.count, 2);
    assert_true(cliques.items[0].count == 199 && cliques.items[1].count == 100);
    evidence_print(text_open(&text), "", &self->probes);
    assert_string_equal(text_close(&text),
                        "n[1-299] cannot reach n[0-1,196-199] on net0: no answer (409 paths)\n"
                        "n[0-1,196-199] cannot reach n[200-299] on net1: no answer (210 paths)\n"
                        "n[0-199] reach n[1-199] on net0 in 0.00 ms (2159 paths)\n"
                        "n[200-299] reach each other on net1 in 0.00 ms (1158 paths)\n");
    free(text.bytes);
    cliques_clear(&cliques);
    free_hosts(self);
}

static void test_a_near_network_beats_a_fast_one_that_is_far(void **state)
{
    struct made_up *self = make_hosts(0, 2);

    (void)state;
    self->speeds[0] = 10000;
    self->speeds[1] = 100;
    for (int i = 0; i < 4; i++)
        plug_in(self, i / 2, i % 2, (struct port){0}, i / 2);
    pairs_in_ring(&self->set, probe, self);
    for (int i = 0; i < self->probes.count; i++)
        self->probes.items[i]->addresses[0].microseconds = 30000;
    struct cliques cliques = cliques_find(&self->set, &self->probes, is_any, NULL);

    assert_int_equal(network_of(cliques_whole(&cliques, &self->set)), 1);
    cliques_clear(&cliques);
    free_hosts(self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_networks),
        cmocka_unit_test(test_300_hosts_in_two_racks_and_a_laptop_fit_a_screen),
        cmocka_unit_test(test_a_near_network_beats_a_fast_one_that_is_far),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
