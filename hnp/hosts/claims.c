#include "hnp/hosts/claims.h"

#include <stdlib.h>

#include "hnp/base/format.h"
#include "util/alloc.h"
#include "util/ranges.h"

enum {
    MOST_REASONS = 4
};

static const double PROGRESS_DELAY = 1;

static struct claim *add(struct claims *claims, struct registry *registry,
                         const struct named_host *named)
{
    struct host *host = registry_add(registry, named);
    struct claim *claim = APPEND(claims->items, claims->count);
    /* A first login that is under way counts for this claim. A retry does not, since it may be
     * failing for a reason that has passed. */
    bool shares_login = host->link && host->state != HOST_UP && host->problem == NULL;

    host_count_claim(host, +1);
    claims->losses = -1;
    *claim = (struct claim){host, named->slots,
                            .logins = shares_login ? host->login - 1 : registry->news.logins};
    return claim;
}

static int check_member(struct registry *registry, const struct named_host *named, bool to_remove,
                        struct error *err)
{
    const char *cluster = registry->context->settings.cluster, *name = named->name;
    const struct host *host = registry_find_member(registry, named);

    if (host)
        return host_check_login(host, named, err);
    if (to_remove)
        return fail(err, "%s is not in cluster %s; see: muster --cluster %s --status", name,
                    cluster, cluster);
    return fail(err, "%s is not in cluster %s; run: muster --cluster %s --add-host %s", name,
                cluster, cluster, name);
}

int claims_add_named(struct claims *claims, struct registry *registry, const struct run_spec *spec,
                     bool to_remove, struct error *err)
{
    const struct hnp_settings *settings = &registry->context->settings;
    CLEANUP(named_hosts_clear) struct named_hosts hosts = {0};
    int result =
        request_hosts(&spec->request, settings->cluster ? NULL : settings->hostname, &hosts, err);

    for (int i = 0; result == 0 && settings->cluster && i < hosts.count; i++)
        result = check_member(registry, &hosts.items[i], to_remove, err);
    for (int i = 0; result == 0 && i < hosts.count; i++) {
        struct host *host = add(claims, registry, &hosts.items[i])->host;
        const struct topology *assumed = run_assumed_topology(spec, hosts.items[i].name);

        if (assumed)
            host_set_up(host, assumed);
        else if (!to_remove)
            registry_connect(host, claims->may_ask);
    }
    return result;
}

/* A name whose login has failed is not tried again, or each mention would cost a timeout. One
 * whose login was only given up, with a refused spawn, is. */
static bool is_yet_to_identify(const struct host *host)
{
    return host->machine == NULL && (host->link || host->problem == NULL);
}

int claims_add_new(struct claims *claims, struct registry *registry, const struct named_host *named,
                   enum claim_kind kind, struct error *err)
{
    /* Taking slots away causes no login, so no login would reveal that the machine now goes by
     * another name. Look for that name here. */
    const struct host *successor =
        offers_slots(&named->slots) ? NULL : registry_find_successor(registry, named->name);
    struct claim *claim = add(claims, registry,
                              successor ? &(struct named_host){successor->name, successor->user,
                                                               successor->port, named->slots}
                                        : named);
    struct host *host = claim->host;

    claim->kind = kind;
    host_count_invitation(host, kind == CLAIM_JOINING);
    if (!offers_slots(&named->slots))
        claim->link = is_yet_to_identify(host) ? LINK_TRIED : LINK_UNNEEDED;
    if (claim->link == LINK_UNNEEDED)
        return 0;
    if (host_check_login(host, named, err) < 0)
        return -1;
    if (kind != CLAIM_LISTED)
        host_allow_alias(host);
    if (kind != CLAIM_JOINING)
        host_stop_leaving(host);
    registry_connect(host, claims->may_ask);
    return 0;
}

void claims_clear(struct claims *claims)
{
    for (int i = 0; i < claims->count; i++) {
        host_count_claim(claims_host(claims, i), -1);
        host_count_invitation(claims_host(claims, i), -(claims->items[i].kind == CLAIM_JOINING));
    }
    free(claims->items);
    *claims = (struct claims){0};
}

static struct host *host_of(const struct claim *claim)
{
    struct host *host = claim->host;

    while (host->alias_of)
        host = host->alias_of;
    return host;
}

struct host *claims_host(const struct claims *claims, int index)
{
    return host_of(&claims->items[index]);
}

/* A host whose login has failed counts as failed until it is up, even while it is being retried. */
static bool has_failed(const struct claim *claim)
{
    const struct host *host = host_of(claim);

    return host->state != HOST_UP && (host->ended_login > claim->logins || !host_is_wanted(host));
}

static bool is_pending(const struct claim *claim)
{
    return claim->link != LINK_UNNEEDED && host_of(claim)->state != HOST_UP && !has_failed(claim);
}

/* Returns whether the claim is pending. If so, starts a login unless one is under way. */
static bool connect_if_pending(const struct claims *claims, const struct claim *claim)
{
    if (is_pending(claim))
        registry_connect(host_of(claim), claims->may_ask);
    return is_pending(claim);
}

static void report_pending(const struct claims *claims, struct client_ref *client)
{
    CLEANUP(strv_clear) struct strv pending = {0};

    for (int i = 0; i < claims->count; i++)
        if (is_pending(&claims->items[i]))
            strv_add(&pending, claims->items[i].host->name);
    CLEANUP_FREE char *text =
        xasprintf("muster: %d of %d hosts have answered; waiting for %s",
                  claims->count - pending.count, claims->count, format_hosts(&pending).text);
    client_show_progress(client, text);
    context_is_due(client->context, client->progress_at);
}

static void warn_of_hosts_outside_slurm(const struct claims *claims, struct client_ref *client)
{
    CLEANUP(strv_clear) struct strv names = {0};
    const char *first_why = NULL;

    for (int i = 0; i < claims->count; i++) {
        const struct host *host = claims_host(claims, i);
        const char *why = host->link && host->state == HOST_UP
                              ? client->context->io.take_slurm_error(host->link)
                              : NULL;

        if (why)
            strv_add(&names, host->name);
        first_why = first_why ? first_why : why;
    }
    if (first_why) {
        CLEANUP_FREE char *folded = hostnames_fold(names.items, names.count);

        client_say(client, "ranks on %s run outside the Slurm allocation (%s: %s)", folded,
                   names.items[0], first_why);
    }
}

/* Returns whether the user is being asked something. */
static bool relay_questions(const struct claims *claims, struct client_ref *client)
{
    const struct registry *registry = claims->count ? claims_host(claims, 0)->registry : NULL;

    for (int i = 0; client->has_answer && registry && i < registry->count; i++)
        if (registry->hosts[i]->question.id == client->question)
            host_answer(registry->hosts[i], client->answer);
    if (client->has_answer && registry)
        client_end_question(client);
    for (int i = 0; !client->question && registry && registry->news.questions && i < claims->count;
         i++) {
        struct host *host = claims_host(claims, i);

        if (host->question.id && client->can_ask)
            client_ask(client, host->question.id, &host->question.ask);
        else if (host->question.id)
            host_answer(host, NULL);
    }
    return client->question != 0;
}

const struct host *claims_find_unreachable(struct claims *claims)
{
    if (claims->count == 0)
        return NULL;
    if (claims->unreachable && has_failed(claims->unreachable))
        return host_of(claims->unreachable);
    long losses = claims_host(claims, 0)->news->losses;

    if (claims->unreachable == NULL && claims->losses == losses)
        return NULL;
    claims->losses = losses;
    claims->unreachable = NULL;
    for (const struct claim *claim = claims->items; claim < claims->items + claims->count;
         claim++) {
        if (!connect_if_pending(claims, claim) && claim->link == LINK_NEEDED && has_failed(claim)) {
            claims->unreachable = claim;
            return host_of(claim);
        }
    }
    return NULL;
}

int claims_report_skipped(const struct claims *claims, struct client_ref *client)
{
    CLEANUP(strv_clear) struct strv others = {0};
    int count = 0;

    for (int i = 0; i < claims->count; i++) {
        const struct host *host = claims_host(claims, i);

        if (claims->items[i].link != LINK_NEEDED || host->state == HOST_UP)
            continue;
        if (count++ < MOST_REASONS)
            client_say(client, "skipping %s: %s", host->name,
                       host->problem ? host->problem : "it has left the cluster");
        else
            strv_add(&others, host->name);
    }
    if (others.count) {
        CLEANUP_FREE char *folded = hostnames_fold(others.items, others.count);

        client_say(client, "also skipping %s; muster --check says why", folded);
    }
    return count;
}

bool claims_are_up(struct claims *claims)
{
    if (claims->count == 0 || claims->all_up_at > claims_host(claims, 0)->news->losses)
        return true;
    for (int i = 0; i < claims->count; i++)
        if (claims->items[i].link == LINK_NEEDED && claims_host(claims, i)->state != HOST_UP)
            return false;
    claims->all_up_at = claims_host(claims, 0)->news->losses + 1;
    return true;
}

static bool pass_answered(struct claims *claims)
{
    while (claims->answered < claims->count &&
           !connect_if_pending(claims, &claims->items[claims->answered]))
        claims->answered++;
    return claims->answered == claims->count;
}

/* A host that was up earlier may be lost by now, so all are checked once more at the end. */
static bool have_all_answered(struct claims *claims)
{
    if (!pass_answered(claims))
        return false;
    claims->answered = 0;
    return pass_answered(claims);
}

bool claims_await(struct claims *claims, struct client_ref *client, double since)
{
    bool is_asking = relay_questions(claims, client);

    if (!have_all_answered(claims)) {
        if (!is_asking && client_progress_is_due(client, since + PROGRESS_DELAY))
            report_pending(claims, client);
        return false;
    }
    client_show_progress(client, "");
    warn_of_hosts_outside_slurm(claims, client);
    return true;
}

void claims_describe_links(const struct claims *claims, struct client_ref *client)
{
    const struct hnp_io *io = &client->context->io;

    for (int i = 0; i < claims->count; i++) {
        const struct host *host = claims_host(claims, i);

        if (host->link && host->state == HOST_UP)
            client_say(client, "%s: link %s (%s), up in %.0f ms", host->name, io->kind(host->link),
                       io->reason(host->link), host->login_seconds * 1e3);
    }
}
