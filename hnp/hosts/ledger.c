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

bool share_is_listed(const struct share *share)
{
    return share->state == SHARE_LISTED || share->state == SHARE_SET;
}

bool ledger_has_host(const struct ledger *ledger, const struct share *share,
                     const struct host *host)
{
    return share_is_listed(share) ||
           (share->state == SHARE_UNSTATED && ledger->whole_cluster && host->member);
}

bool ledger_was_given(const struct ledger *ledger, const struct host *host)
{
    const struct run_host *line = ledger_get(ledger, host);

    return !line->is_barred && (line->was_listed || (ledger->whole_cluster && host->member));
}

/* The slots that a run with this share has on the host. */
static struct host_slots share_slots(const struct share *share, const struct host *host)
{
    bool is_within_cluster = share->state == SHARE_LISTED && !share->slots.elastic &&
                             host_slots_count(&share->slots, host->topology) <
                                 host_slots_count(&host->slots, host->topology);

    return !host->member || share->state == SHARE_SET || is_within_cluster ? share->slots
                                                                           : host->slots;
}

int ledger_slots(const struct ledger *ledger, const struct share *share, const struct host *host)
{
    if (host->topology == NULL || host->leaving || !ledger_has_host(ledger, share, host))
        return 0;
    struct host_slots slots = share_slots(share, host);

    return host_slots_count(&slots, host->topology);
}

static struct share with_change(const struct ledger *ledger, struct share share,
                                const struct host *host, const struct host_slots *mention)
{
    struct host_slots slots =
        ledger_has_host(ledger, &share, host) ? share_slots(&share, host) : share.slots;

    host_slots_change(&slots, mention, host->topology);
    return (struct share){has_slots(&slots) ? SHARE_SET : SHARE_RETIRED, slots};
}

struct share ledger_with_claim(const struct ledger *ledger, struct share share,
                               const struct claims *claims, int index)
{
    const struct host *host = claims_host(claims, index);
    const struct claim *claim = &claims->items[index];

    if (claim->kind == CLAIM_ADDED && (claim->slots.has_count || claim->slots.adjustment))
        return with_change(ledger, share, host, &claim->slots);
    if (claim->kind == CLAIM_LISTED && share_is_listed(&share)) { /* under a second name */
        share.slots.stated = slots_sum(share.slots.stated, claim->slots.stated);
        share.slots.automatic += claim->slots.automatic;
        share.slots.bare += claim->slots.bare;
    }
    if (ledger_has_host(ledger, &share, host) || !has_slots(&claim->slots))
        return share;
    if (ledger->whole_cluster && host->member)
        return (struct share){.state = SHARE_UNSTATED};
    return (struct share){SHARE_LISTED, claim->slots};
}

static void hold_link(struct run_host *line, struct host *host, bool holds)
{
    host_count_claim(host, holds - line->holds_link);
    line->holds_link = holds;
}

static void seek(struct run_host *line, struct host *host, bool is_sought)
{
    if (is_sought != line->is_sought)
        host_count_seeker(host, is_sought ? +1 : -1);
    line->is_sought = is_sought;
}

/* Keeps the host's link for as long as the run has a share there. */
static void follow_share(const struct ledger *ledger, struct run_host *line, struct host *host)
{
    if (line->share.state != SHARE_UNSTATED)
        hold_link(line, host, share_is_listed(&line->share));
    seek(line, host, ledger->seeks_hosts && line->holds_link && share_is_listed(&line->given));
    context_ledger_changed(host->context);
}

void ledger_grant(struct ledger *ledger, struct claims *claims)
{
    for (int i = 0; i < claims->count; i++) {
        struct host *host = claims_host(claims, i);
        struct run_host *line = line_of(ledger, host);

        line->share = ledger_with_claim(ledger, line->share, claims, i);
        if (claims->items[i].kind == CLAIM_LISTED) {
            line->was_listed = true;
            line->given = line->share;
        }
        follow_share(ledger, line, host);
    }
    claims_clear(claims);
}

void ledger_give(struct ledger *ledger, struct claims *claims)
{
    for (int i = 0; i < claims->count; i++) {
        struct host *host = claims_host(claims, i);
        struct run_host *line = line_of(ledger, host);

        line->given = ledger_with_claim(ledger, line->given, claims, i);
        line->is_changed = true;
        host->news->pool_changes++;
    }
    ledger_grant(ledger, claims);
}

void ledger_note_listed(struct ledger *ledger, const struct host *host)
{
    line_of(ledger, host)->was_listed = true;
    line_of(ledger, host)->is_barred = false;
}

void ledger_note_proven(struct ledger *ledger, const struct host *host)
{
    line_of(ledger, host)->is_proven = true;
}

void ledger_take_away(struct ledger *ledger, struct host *host, bool is_by_user)
{
    struct run_host *line = line_of(ledger, host);

    line->share = line->given = (struct share){.state = SHARE_RETIRED};
    line->is_barred |= is_by_user;
    host->news->pool_changes++;
    follow_share(ledger, line, host);
}

/* The alias was down, so it has no ranks. If the run has a share under both names, the known host's
 * is the newer, and is kept. */
void ledger_merge(struct ledger *ledger, const struct host *alias)
{
    struct host *known = alias->alias_of;

    if (alias->index >= ledger->count)
        return;
    struct run_host *to = line_of(ledger, known), *from = line_of(ledger, alias);

    if (to->share.state == SHARE_UNSTATED) {
        to->share = from->share;
        hold_link(to, known, to->holds_link || from->holds_link);
    }
    if (to->given.state == SHARE_UNSTATED) {
        to->given = from->given;
        to->is_changed = from->is_changed;
        seek(to, known, from->is_sought);
    }
    to->was_listed |= from->was_listed;
    from->was_listed = false;
    from->share = from->given = (struct share){.state = SHARE_UNSTATED};
    hold_link(from, known, false); /* the alias's claims have become the known host's */
    seek(from, known, false);
}

int ledger_charge(struct ledger *ledger, struct host *host, const struct map_rank *rank,
                  bool is_lent)
{
    struct run_host *line = line_of(ledger, host);

    host_count_rank(host, rank, +1);
    line->in_use++;
    line->lent += is_lent;
    while (line->lowest_free < line->node_rank_count && line->node_ranks[line->lowest_free])
        line->lowest_free++;
    if (line->lowest_free == line->node_rank_count)
        (void)APPEND(line->node_ranks, line->node_rank_count);
    line->node_ranks[line->lowest_free] = true;
    return line->lowest_free;
}

void ledger_release(struct ledger *ledger, struct host *host, const struct map_rank *rank,
                    int node_rank, bool is_lent)
{
    struct run_host *line = line_of(ledger, host);

    host_count_rank(host, rank, -1);
    line->in_use--;
    line->lent -= is_lent;
    line->node_ranks[node_rank] = false;
    if (node_rank < line->lowest_free)
        line->lowest_free = node_rank;
    context_ledger_changed(host->context);
}

void ledger_reset(struct ledger *ledger, struct registry *registry)
{
    for (int i = 0; i < ledger->count; i++) {
        ledger->hosts[i].share = ledger->hosts[i].given;
        follow_share(ledger, &ledger->hosts[i], registry->hosts[i]);
    }
}

void ledger_clear(struct ledger *ledger, struct registry *registry)
{
    for (int i = 0; i < ledger->count; i++) {
        if (ledger->hosts[i].holds_link)
            hold_link(&ledger->hosts[i], registry->hosts[i], false);
        seek(&ledger->hosts[i], registry->hosts[i], false);
        free(ledger->hosts[i].node_ranks);
    }
    free(ledger->hosts);
}
