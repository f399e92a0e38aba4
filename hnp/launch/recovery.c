#include "hnp/launch/recovery.h"

#include <stdlib.h>

#include "util/status.h"

static const double SECONDS_BETWEEN_LOOKS = 0.02;

static void take_up(struct run *run)
{
    const struct remains_message *record = run->request.spec->resumed;
    struct registry *registry = run->request.list->registry;
    struct claims *claims = &run->remains.claims;
    struct error ignored; /* no host has been reached in another way */

    run->mirror = (struct run_mirror){
        xstrdup(record->directory), xstrdup(record->rules), xstrdup(record->host_rules),
        record->is_partial, .began_at = record->began_at ? strtoll(record->began_at, NULL, 10) : 0};
    run->remains.status = record->status;
    run->remains.has_claimed = true;
    claims->may_ask = run->request.spec->can_ask;
    for (const struct host_remains *at = record->hosts; at < record->hosts + record->host_count;
         at++) {
        struct named_host named = {(char *)at->name, (char *)at->user, at->port, {.stated = 1}};

        if (registry_find(registry, at->name))
            continue;
        struct left_on_host *left = remains_on(run, registry_add(registry, &named));

        left->work = xstrdup(at->work);
        left->spool = xstrdup(at->spool);
        left->link_socket = xstrdup(at->link_socket);
        left->may_run = at->may_run;
        if (at->may_run || at->link_socket || !run->request.spec->cancels)
            claims_add_new(claims, registry, &named, CLAIM_LISTED, &ignored);
    }
}

static void on_cancelled(void *owner, const struct message *reply)
{
    struct left_on_host *left = owner;

    if (reply->status != REPLY_OK) {
        request_set_status(&left->run->request, STATUS_HOST_LOST);
        return;
    }
    if (reply->recovered.is_running)
        left->run->remains.status = STATUS_CANCELLED;
    left->may_run = false;
    free(left->link_socket);
    left->link_socket = NULL;
}

/* From here on the keeper has what was left, and it is noted again if that keeper is lost. */
static void begin_fetching(struct left_on_host *left, const struct recovered_reply *reply)
{
    struct run_remains *remains = &left->run->remains;
    struct keeper_ref *keeper = keepers_find(&left->run->request.keepers, left->host);

    /* A rank's own failure says more than that the others were killed. */
    if (left->spool && reply->status &&
        (remains->status == 0 || remains->status == STATUS_HOST_LOST))
        remains->status = reply->status;
    if (reply->is_incomplete) {
        remains->status = remains->status ? remains->status : STATUS_FAILED;
        request_set_status(&left->run->request, STATUS_FAILED);
    }
    keeper->plans++;
    keeper_ref_set_spool(keeper, left->spool);
    keeper_ref_set_work(keeper, reply->has_work ? left->work : NULL);
    remains_forget(left);
}

static void on_fetched(void *owner, const struct message *reply)
{
    struct left_on_host *left = owner;
    struct request *request = &left->run->request;

    if (reply->status != REPLY_OK) {
        request_set_status(request, STATUS_HOST_LOST);
    } else if (reply->recovered.is_running) {
        client_say(&request->client,
                   "%s: its ranks still run; fetch again later, or end them: muster --cancel %s",
                   left->host->name, left->run->id);
        request_set_status(request, STATUS_FAILED);
    } else {
        begin_fetching(left, &reply->recovered);
    }
}

static void ask_hosts(struct run *run)
{
    struct request *request = &run->request;
    const struct claims *claims = &run->remains.claims;
    bool cancels = request->spec->cancels;

    run->remains.has_asked = true;
    for (int i = 0; i < claims->count; i++) {
        struct host *host = claims_host(claims, i);
        struct left_on_host *left = remains_on(run, host);

        if (host->state != HOST_UP && !left->may_run && !left->work && !left->spool) {
            remains_forget(left); /* at most an idle daemon, which ends by itself */
            continue;
        }
        if (host->state == HOST_UP) {
            remains_ask(left, keepers_open(&request->keepers, host),
                        cancels ? RECOVER_CANCEL : RECOVER_FETCH,
                        cancels ? on_cancelled : on_fetched);
            continue;
        }
        client_say(&request->client, "%s: %s; %s", host->name, host->problem,
                   cancels ? "its ranks may still run"
                           : "what it has stays there, for a later --fetch");
        request_set_status(request, STATUS_HOST_LOST);
    }
}

/* A keeper removes its spool when it is told to end, so the output must be written by then. */
static bool has_all_output(struct request *request)
{
    EACH_KEEPER (keeper, &request->keepers)
        if (call_is_open(&keeper->recovery) || keeper->plans_drained != keeper->plans)
            return false;
    if (client_unwritten(&request->client, FRAME_STDOUT) == 0 &&
        client_unwritten(&request->client, FRAME_STDERR) == 0)
        return true;
    context_is_due(request->context, request->context->now + SECONDS_BETWEEN_LOOKS);
    return false;
}

bool recovery_advance(struct run *run)
{
    struct request *request = &run->request;
    struct run_remains *remains = &run->remains;

    if (!remains->has_claimed)
        take_up(run);
    if (request->killed) {
        output_refuse(&request->keepers);
        return false;
    }
    if (!remains->has_asked && claims_await(&remains->claims, &request->client, request->since))
        ask_hosts(run);
    return !remains->has_asked || !has_all_output(request);
}
