/* A small ledger for tests of the mapper: a pool of hosts that remembers the ranks placed on it. */
#ifndef MUSTER_TESTS_MAP_LEDGER_H
#define MUSTER_TESTS_MAP_LEDGER_H

#include "tests/unit/mapper_support.h"

#include "mapper/steps/map.h"

enum {
    MOST_HOSTS = 8,
    MOST_THREADS = 64,
};

struct test_ledger {
    struct pool_host pool[MOST_HOSTS];
    char names[MOST_HOSTS][16];
    int loads[MOST_HOSTS][MOST_THREADS];
    int count;
};

/* Adds hosts as add-host does, and clears `hosts`. */
static inline void ledger_add(struct test_ledger *ledger, struct named_hosts *hosts,
                              const struct topology *topology)
{
    for (int i = 0; i < hosts->count; i++) {
        const struct named_host *host = &hosts->items[i];
        int at = 0;

        while (at < ledger->count && strcmp(ledger->names[at], host->name) != 0)
            at++;
        if (at < ledger->count) {
            host_slots_change(&ledger->pool[at].slots, &host->slots, topology);
            continue;
        }
        snprintf(ledger->names[at], sizeof ledger->names[at], "%s", host->name);
        ledger->pool[ledger->count++] = (struct pool_host){.name = ledger->names[at],
                                                           .slots = host->slots,
                                                           .topology = topology,
                                                           .load = ledger->loads[at]};
    }
    named_hosts_clear(hosts);
}

static inline void ledger_charge(struct test_ledger *ledger, const struct map *map, int change)
{
    for (const struct map_rank *rank = map->ranks; rank < map->ranks + map->rank_count; rank++) {
        ledger->pool[rank->host].slots_in_use += change;
        map_charge(rank, ledger->loads[rank->host], change);
    }
}

/* "host:cpus" for each rank. */
static inline char *placement_of(const struct map *map)
{
    struct text text;
    FILE *out = text_open(&text);

    for (const struct map_rank *rank = map->ranks; rank < map->ranks + map->rank_count; rank++)
        fprintf(out, "%s%s:%s", rank > map->ranks ? " " : "", map->hosts[rank->host].name,
                rank->binding ? rank->binding->cpus : "-");
    return text_close(&text);
}

#endif
