#include "hnp/commands/command.h"

#include <signal.h>
#include <stdlib.h>

#include "hnp/run/run.h"
#include "util/status.h"

struct command *command_create(struct requests *list, const struct submission *submission)
{
    struct command *command = xcalloc(1, sizeof *command);

    request_init(&command->request, list, submission);
    command->claims.may_ask = submission->spec->can_ask;
    return command;
}

void command_finish(struct command *command)
{
    check_clear(&command->check);
    purge_clear(&command->purge);
    top_clear(&command->top);
    claims_clear(&command->claims);
    claims_clear(&command->change.claims);
    request_finish(&command->request);
    free(command);
}

struct command *command_of(struct request *request)
{
    return (struct command *)request;
}

static int claim_hosts(struct request *request, struct claims *claims, struct error *err)
{
    struct registry *registry = request->list->registry;
    bool is_start = request->kind == REQUEST_START;
    struct named_hosts hosts = {0};

    if (!is_start && request->kind != REQUEST_ADD_HOST)
        return claims_add_named(claims, registry, request->spec,
                                request->kind == REQUEST_REMOVE_HOST, err);
    int result = is_start ? request_hosts(&request->spec->request,
                                          request->context->settings.hostname, &hosts, err)
                          : request_changes(&request->spec->request, &hosts, err);

    for (int i = 0; result == 0 && i < hosts.count; i++) {
        const struct named_host *named = &hosts.items[i];

        if (offers_slots(&named->slots) || registry_find_member(registry, named))
            result = claims_add_new(claims, registry, named,
                                    is_start ? CLAIM_LISTED : CLAIM_JOINING, err);
        else
            client_say(&request->client, "%s is not in cluster %s, so it has no slots to lose",
                       named->name, request->context->settings.cluster);
    }
    named_hosts_clear(&hosts);
    return result;
}

static void remove_host(struct request *request, struct host *host)
{
    host_leave(host);
    if (host->in_use)
        client_say(&request->client, "%s will leave when its %d rank%s ended", host->name,
                   host->in_use, host->in_use == 1 ? " has" : "s have");
}

static void set_slots(struct request *request, struct host *host, const struct host_slots *mention)
{
    struct host_slots slots = host->member ? host->slots : (struct host_slots){0};

    if (has_slots(mention) && mention->adjustment == 0)
        slots = *mention;
    else
        host_slots_change(&slots, mention, host->topology);
    if (has_slots(&slots))
        host_join(host, &slots);
    else
        remove_host(request, host);
}

/* All the hosts join, or none, but for --skip-unreachable. One that is a member already takes the
 * new count. */
static bool add_hosts(struct request *request, struct claims *claims)
{
    bool answered = claims_await(claims, &request->client, request->since);
    const struct host *down = claims_find_unreachable(claims);

    if (down && (!request->spec->skips_unreachable ||
                 (answered && claims_report_skipped(claims, &request->client) == claims->count)))
        request_fail(request, STATUS_HOST_LOST, "%s: %s", down->name,
                     down->problem ? down->problem : "it was removed");
    if (!answered || request->killed)
        return !request->killed;
    for (int i = 0; i < claims->count; i++)
        if (claims->items[i].link != LINK_NEEDED || claims_host(claims, i)->state == HOST_UP)
            set_slots(request, claims_host(claims, i), &claims->items[i].slots);
    if (request->spec->verbose)
        claims_describe_links(claims, &request->client);
    context_wake(request->context);
    return false;
}

static bool change_run(struct command *command)
{
    struct request *request = &command->request;
    struct run *run = run_with_id(request->list, request->spec->target);
    struct pool_change *change = &command->change;

    if (!command->begun && run && !request->killed) {
        change->claims.may_ask = request->spec->can_ask;
        change->skips_unreachable = request->spec->skips_unreachable;
        pool_change_begin(change, run, request->kind == REQUEST_REMOVE_HOST,
                          request->spec->changed_hosts);
    }
    command->begun = true;
    if (!request->killed && pool_change_advance(change, run, &request->client))
        return true;
    if (change->status)
        request_fail(request, change->status, "%s", change->err.text);
    return false;
}

bool command_advance(struct command *command)
{
    struct request *request = &command->request;
    struct error err;

    if (request->spec->target)
        return change_run(command);
    if (!command->begun && !request->killed && claim_hosts(request, &command->claims, &err) < 0)
        request_fail(request, STATUS_REFUSED, "%s", err.text);
    command->begun = true;
    if (request->killed)
        return false;
    if (request->kind == REQUEST_CHECK)
        return check_advance(&command->check, request, &command->claims);
    if (request->kind == REQUEST_PURGE)
        return purge_advance(&command->purge, request, &command->claims);
    if (request->kind != REQUEST_REMOVE_HOST)
        return add_hosts(request, &command->claims);
    for (int i = 0; i < command->claims.count; i++)
        remove_host(request, claims_host(&command->claims, i));
    context_wake(request->context);
    return false;
}

bool command_cancel(struct command *command)
{
    struct request *request = &command->request;
    struct run *run = run_with_id(request->list, request->spec->target);

    if (run && !command->begun) {
        request_fail(&run->request, STATUS_CANCELLED, "the run was ended by --cancel");
        request_interrupt(&run->request, SIGTERM);
    }
    command->begun = true;
    return run != NULL;
}

bool command_dump_stacks(struct command *command, struct stack_dumps *dumps)
{
    struct request *request = &command->request;
    struct run *run = run_with_id(request->list, request->spec->target);

    if (!command->begun && run)
        stack_dump_begin(dumps, request, run);
    else if (!command->begun)
        request_fail(request, STATUS_REFUSED, "the run is over");
    command->begun = true;
    return stack_dump_advance(dumps, request);
}
