#include "hnp/run/remains.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/hosts/host_set.h"
#include "hnp/run/job.h"
#include "util/status.h"

enum {
    PASSES_TO_TELL = 20 /* a host's JSON costs about as much as so many plain looks at it */
};

static struct left_on_host *find(const struct run *run, const struct host *host)
{
    return host->index < run->remains.size ? run->remains.by_host[host->index] : NULL;
}

struct left_on_host *remains_on(struct run *run, struct host *host)
{
    struct run_remains *remains = &run->remains;

    while (remains->size <= host->index)
        (void)APPEND(remains->by_host, remains->size);
    if (remains->by_host[host->index] == NULL)
        remains->by_host[host->index] =
            xmemdup(&(struct left_on_host){.run = run, .host = host}, sizeof(struct left_on_host));
    return remains->by_host[host->index];
}

void remains_forget(struct left_on_host *left)
{
    left->run->remains.by_host[left->host->index] = NULL;
    left->run->request.keepers.changes++;
    free(left->work);
    free(left->spool);
    free(left->link_socket);
    free(left);
}

static void update(char **text, const char *with)
{
    if (with == NULL)
        return;
    free(*text);
    *text = xstrdup(with);
}

/* A standing cluster's daemon serves other runs too, so it is not the run's to end. */
static const char *own_link_socket(const struct host *host)
{
    return host->context->settings.cluster ? NULL : host->link_socket;
}

void remains_note(struct run *run, const struct keeper_ref *keeper, bool has_left_in_order)
{
    bool has_results = keeper->work || keeper->has_left_results;
    bool has_output = !has_left_in_order || keeper->has_left_spool;

    if ((!has_output && !has_results) || call_is_open(&keeper->recovery))
        return;
    struct left_on_host *left = remains_on(run, keeper->host);

    left->is_replaced = keeper->is_outdated && run->attempts.has_sent_plans;
    left->may_run |= !has_left_in_order && keeper->host->link_socket;
    update(&left->work, has_results ? keeper->last_work : NULL);
    update(&left->spool, has_output ? keeper->spool : NULL);
    update(&left->link_socket, has_left_in_order ? NULL : own_link_socket(keeper->host));
}

void remains_note_attempt(struct run *run)
{
    for (int i = 0; i < run->remains.size; i++)
        if (run->remains.by_host[i])
            run->remains.by_host[i]->is_replaced = true;
    run->remains.visited_at = -1;
}

void remains_ask(struct left_on_host *left, struct keeper_ref *keeper, enum recovery_kind kind,
                 reply_handler *handle)
{
    const struct run_mirror *mirror = &left->run->mirror;
    const char *own = left->host->link_socket;
    bool is_same_daemon = own && left->link_socket && strcmp(own, left->link_socket) == 0;
    struct recover_message recover = {
        kind,
        {left->host->name, .work = left->work, .spool = left->spool,
         .link_socket = is_same_daemon ? NULL : left->link_socket},
        mirror->directory,
        mirror->host_rules,
    };

    call(&keeper->recovery, &keeper->peer,
         &(struct message){.type = MSG_RECOVER, .recover = recover}, NO_DEADLINE, handle, left);
}

static void on_succeeded(void *left, const struct message *reply)
{
    if (reply->status == REPLY_OK)
        remains_forget(left);
}

/* Results that go to a folder for each host are no part of the next attempt, so they are not thrown
 * away. The user was told where they are. */
void remains_open_keeper(struct run *run, struct host *host)
{
    struct request *request = &run->request;
    bool is_new = keepers_find(&request->keepers, host) == NULL;
    struct keeper_ref *keeper = keepers_open(&request->keepers, host);
    struct left_on_host *left = is_new && run_may_restart(request->spec) ? find(run, host) : NULL;

    if (left && run_results(request->spec) != RESULTS_MERGED) {
        free(left->work);
        left->work = NULL;
    }
    if (left)
        remains_ask(left, keeper, left->is_replaced ? RECOVER_DISCARD : RECOVER_SUCCEED,
                    on_succeeded);
}

static void visit_returned_hosts(struct run *run)
{
    const struct request *request = &run->request;
    struct run_remains *remains = &run->remains;
    long changes = request->list->registry->news.pool_changes;

    for (int i = 0; remains->visited_at != changes && i < remains->size; i++) {
        struct host *host = remains->by_host[i] && remains->by_host[i]->is_replaced
                                ? remains->by_host[i]->host
                                : NULL;

        if (host && host->state == HOST_UP && host_is_wanted(host) &&
            !ints_set_has(&host->abandoned, request->id))
            remains_open_keeper(run, host);
    }
    remains->visited_at = changes;
}

/* What would be left there if the HNP ended now. Returns whether that is anything. */
static bool describe_host(const struct run *run, const struct host *host, bool is_final,
                          struct host_remains *out)
{
    const struct keeper_ref *keeper = keepers_find(&run->request.keepers, host);
    const struct left_on_host *left = find(run, host);
    bool is_linked = host->link && (keeper || ledger_get(&run->ledger, host)->holds_link);

    *out = (struct host_remains){host->name, host->user, .port = host->port};
    if (left && !left->is_replaced) {
        out->work = left->work;
        out->spool = left->spool;
    }
    if (left && (!left->is_replaced || host->is_reconnecting)) {
        out->may_run = left->may_run;
        out->link_socket = left->link_socket;
    }
    if (keeper) {
        out->work = keeper->last_work ? keeper->last_work : out->work;
        out->spool = keeper->spool ? keeper->spool : out->spool;
    }
    if (is_linked && host->link_socket && (!is_final || host->is_reconnecting)) {
        out->may_run |= keeper != NULL;
        out->link_socket = own_link_socket(host);
    }
    return out->work || out->spool || out->may_run || out->link_socket;
}

/* 0 only if the hosts' spools will tell how every rank has ended. */
static int status_without_spools(const struct run *run)
{
    const struct request *request = &run->request;

    if (request->failed)
        return request->status;
    EACH_KEEPER (keeper, &request->keepers)
        if (ranks_on_host(request, keeper->host) && keeper->spool == NULL)
            return STATUS_HOST_LOST;
    return run->attempts.is_under_way && !request->killed ? 0 : STATUS_HOST_LOST;
}

static struct remains_message describe_run(const struct run *run, const char *began_at)
{
    const struct run_spec *spec = run->request.spec;
    const struct link_settings *given = run->request.context->settings.links;
    struct link_settings links = given ? *given : (struct link_settings){0};
    const struct output_options *output = &spec->output;

    return (struct remains_message){
        .version = REMAINS_VERSION,
        .id = run->id,
        .name = run->request.keepers.name,
        .cwd = spec->cwd,
        .status = spec->resumed ? run->remains.status : status_without_spools(run),
        .launcher = (int)links.launcher,
        .agent = links.agent,
        .agent_args = links.agent_args,
        .daemon_path = links.daemon_path,
        .results = run_results(spec),
        .collect = spec->collect,
        .directory = run->mirror.directory,
        .rules = run->mirror.rules,
        .host_rules = run->mirror.host_rules,
        .began_at = began_at,
        .is_partial = run->mirror.is_partial,
        .tag_pattern = output->tag_pattern,
        .stdout_pattern = output->stdout_pattern,
        .stderr_pattern = output->stderr_pattern,
        .copy = output->copy,
        .merge_stderr = output->merge_stderr,
    };
}

/* `to_fetch` gets the hosts that have output or results. */
static void tell(struct run *run, bool is_final, struct host_set *to_fetch)
{
    const struct registry *registry = run->request.list->registry;
    CLEANUP_FREE char *began_at = xasprintf("%lld", run->mirror.began_at);
    struct message message = {.type = MSG_REMAINS, .remains = describe_run(run, began_at)};
    struct host_remains host;

    for (int i = 0; i < registry->count; i++) {
        if (describe_host(run, registry->hosts[i], is_final, &host))
            *APPEND(message.remains.hosts, message.remains.host_count) = host;
        if (host.work || host.spool)
            *APPEND(to_fetch->items, to_fetch->count) = registry->hosts[i];
    }
    if (run->is_detached || run->request.spec->resumed || to_fetch->count)
        peer_send(&run->request.client.peer, &message);
    free(message.remains.hosts);
}

void remains_advance(struct run *run)
{
    struct request *request = &run->request;
    struct run_remains *remains = &run->remains;
    const struct registry *registry = request->list->registry;
    long changes = request->keepers.changes + registry->news.pool_changes;
    CLEANUP(host_set_clear) struct host_set ignored = {0};

    if (request->closing)
        return;
    if (!request->killed)
        visit_returned_hosts(run);
    if (!run->is_detached || remains->told_changes == changes ||
        !context_is_due(request->context, remains->next_telling))
        return;
    remains->told_changes = changes;
    remains->next_telling =
        request->context->now + pause_for_pass(PASSES_TO_TELL * registry->count);
    tell(run, false, &ignored);
}

void remains_finish(struct run *run)
{
    struct run_remains *remains = &run->remains;
    const struct run_spec *spec = run->request.spec;
    CLEANUP(host_set_clear) struct host_set to_fetch = {0};

    if (remains->size || run->is_detached)
        tell(run, true, &to_fetch);
    if (to_fetch.count && (spec->resumed == NULL || spec->cancels))
        client_say(&run->request.client, "to bring home what is left on %s: muster --fetch %s",
                   host_set_format(&to_fetch).text, run->id);
    for (int i = 0; i < remains->size; i++)
        if (remains->by_host[i])
            remains_forget(remains->by_host[i]);
    free(remains->by_host);
    claims_clear(&remains->claims);
}
