#include "hnp/commands/pool_change.h"

#include <string.h>

#include "hnp/hosts/host_set.h"
#include "hnp/launch/spawn_hosts.h"
#include "hnp/launch/spawn_rights.h"
#include "util/status.h"

static void announce(struct run *run, const struct host *host)
{
    const struct run_host *line = ledger_get(&run->ledger, host);
    int slots = ledger_slots(&run->ledger, &line->share, host);
    struct client_ref *client = &run->request.client;

    if (slots)
        client_say(client, "%s is in the run with %d slot%s", host->name, slots, plural(slots));
    else if (line->in_use && !run->request.spec->is_elastic)
        client_say(client, "%s will leave the run when its %d rank%s ended", host->name,
                   line->in_use, line->in_use == 1 ? " has" : "s have");
    else
        client_say(client, "%s is removed from the run", host->name);
    context_wake(host->context);
}

static int remove_hosts(struct run *run, bool is_by_user, const struct named_hosts *hosts,
                        struct error *err)
{
    const struct registry *registry = run->request.list->registry;
    const struct ledger *ledger = &run->ledger;

    for (int i = 0; i < hosts->count; i++) {
        const struct host *host = registry_find(registry, hosts->items[i].name);

        if (host == NULL || !(ledger_has_host(ledger, &ledger_get(ledger, host)->share, host) ||
                              ledger_has_host(ledger, &ledger_get(ledger, host)->given, host)))
            return fail(err, "%s is not among the run's hosts; --status lists them",
                        hosts->items[i].name);
    }
    for (int i = 0; i < hosts->count; i++) {
        struct host *host = registry_find(registry, hosts->items[i].name);

        ledger_take_away(&run->ledger, host, is_by_user);
        announce(run, host);
    }
    return 0;
}

static int claim_hosts(struct pool_change *self, struct run *run, const struct named_hosts *hosts)
{
    bool is_trusted = self->asker && registry_trusts(self->asker);

    for (int i = 0; self->asker && i < hosts->count; i++)
        if (spawn_check_login(run, is_trusted, &hosts->items[i], &self->err) < 0)
            return -1;
    for (int i = 0; i < hosts->count; i++)
        if (spawn_hosts_claim_one(run, &self->claims, hosts->items[i], CLAIM_ADDED, &self->err) < 0)
            return -1;
    run->request.list->registry->news.pool_changes++; /* so that a resize waits for these too */
    return 0;
}

static int begin(struct pool_change *self, struct run *run, bool removes, const char *text)
{
    CLEANUP(host_list_clear) struct host_list list = {0};
    CLEANUP(named_hosts_clear) struct named_hosts hosts = {0};

    if (run->last_job == 0 && !run->attempts.is_later)
        return fail(&self->err,
                    "the run's job has yet to get its hosts; try again once it has started");
    if (host_list_parse(&list, text, strlen(text), removes ? HOSTS_LIST : HOSTS_ADD_LIST,
                        removes ? "--remove-host" : "--add-host", &self->err) < 0 ||
        request_changes(&(struct map_request){.hostfile = list}, &hosts, &self->err) < 0)
        return -1;
    return removes ? remove_hosts(run, self->asker == NULL, &hosts, &self->err)
                   : claim_hosts(self, run, &hosts);
}

void pool_change_begin(struct pool_change *self, struct run *run, bool removes, const char *hosts)
{
    self->since = run->request.context->now;
    if (!run->request.closing && begin(self, run, removes, hosts) < 0)
        self->status = STATUS_REFUSED;
}

static void grant(struct pool_change *self, struct run *run)
{
    struct host_set hosts = {0};

    for (int i = 0; i < self->claims.count; i++)
        *APPEND(hosts.items, hosts.count) = claims_host(&self->claims, i);
    ledger_give(&run->ledger, &self->claims);
    for (int i = 0; i < hosts.count; i++) {
        if (self->asker == NULL)
            ledger_note_listed(&run->ledger, hosts.items[i]);
        if (!host_is_missing(hosts.items[i]))
            announce(run, hosts.items[i]);
    }
    host_set_clear(&hosts);
}

bool pool_change_advance(struct pool_change *self, struct run *run, struct client_ref *client)
{
    if (self->status)
        return false;
    if (run == NULL || run->request.closing) {
        self->status = STATUS_REFUSED;
        error_set(&self->err, "the run is over");
        return false;
    }
    bool has_answers = claims_await(&self->claims, client, self->since);
    const struct host *down = claims_find_unreachable(&self->claims);

    if (down && !self->skips_unreachable) {
        self->status = STATUS_HOST_LOST;
        error_set(&self->err, "%s: %s", down->name,
                  down->problem ? down->problem : "it has left the cluster");
    } else if (!has_answers) {
        return true;
    } else if (self->asker && spawn_check_head(run, &self->claims, &self->err) < 0) {
        self->status = STATUS_REFUSED;
    } else {
        claims_report_skipped(&self->claims, client);
        grant(self, run);
    }
    return false;
}
