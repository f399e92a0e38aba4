#include "hnp/hosts/ledger.h"

#include <stdlib.h>

const struct run_host *ledger_get(const struct ledger *ledger, const struct host *host)
{
    static const struct run_host unused;

    return host->index < ledger->count ? &ledger->hosts[host->index] : &unused;
}

static struct run_host *line_of(struct ledger *ledger, const struct host *host)
{
    while (ledger->count <= host->index)
        (void)APPEND(ledger->hosts, ledger->count);
    return &ledger->hosts[host->index];
}

void ledger_grant_cluster(struct ledger *ledger)
{
    ledger->whole_cluster = true;
}

struct share ledger_with_claim(const struct ledger *ledger, struct share share,
                               const struct claims *claims, int index, bool by_spawn)
{
    const struct host *host = claims_host(claims, index);
    const struct host_slots *slots = &claims->items[index].slots;

    if (by_spawn && host->member && host->topology)
        share.added +=
            slots->bare ? slots->bare + slots->stated : host_slots_count(slots, host->topology);
    if (ledger->whole_cluster && host->member)
        return share;
    if (share.listed)
        host_slots_merge(&share.slots, slots);
    else
        share.slots = *slots;
    share.listed = true;
    return share;
}

void ledger_grant(struct ledger *ledger, struct claims *claims, bool by_spawn)
{
    for (int i = 0; i < claims->count; i++) {
        struct host *host = claims_host(claims, i);
        struct run_host *line = line_of(ledger, host);
        struct share *share = &line->share;

        *share = ledger_with_claim(ledger, *share, claims, i, by_spawn);
        if (share->listed && !line->holds_link)
            host_count_claim(host, +1);
        line->holds_link |= share->listed;
        context_ledger_changed(host->context);
    }
    claims_clear(claims);
}

int ledger_charge(struct ledger *ledger, struct host *host, const struct map_rank *rank)
{
    struct run_host *line = line_of(ledger, host);

    host_count_rank(host, rank, +1);
    line->in_use++;
    while (line->lowest_free < line->node_rank_count && line->node_ranks[line->lowest_free])
        line->lowest_free++;
    if (line->lowest_free == line->node_rank_count)
        (void)APPEND(line->node_ranks, line->node_rank_count);
    line->node_ranks[line->lowest_free] = true;
    return line->lowest_free;
}

void ledger_release(struct ledger *ledger, struct host *host, const struct map_rank *rank,
                    int node_rank)
{
    struct run_host *line = line_of(ledger, host);

    host_count_rank(host, rank, -1);
    line->in_use--;
    line->node_ranks[node_rank] = false;
    if (node_rank < line->lowest_free)
        line->lowest_free = node_rank;
    context_ledger_changed(host->context);
}

void ledger_reset(struct ledger *ledger)
{
    for (int i = 0; i < ledger->count; i++)
        ledger->hosts[i].share = (struct share){0};
}

void ledger_clear(struct ledger *ledger, struct registry *registry)
{
    for (int i = 0; i < ledger->count; i++) {
        if (ledger->hosts[i].holds_link)
            host_count_claim(registry->hosts[i], -1);
        free(ledger->hosts[i].node_ranks);
    }
    free(ledger->hosts);
}
