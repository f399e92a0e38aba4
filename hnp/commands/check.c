#include "hnp/commands/check.h"

#include <stdlib.h>

#include "hnp/report/findings.h"

static void send_probes(int id, struct request *request, const struct claims *claims)
{
    const struct run_spec *spec = request->spec;
    struct message message = {.type = MSG_PROBE, .id = id};

    for (int i = 0; i < spec->program_count; i++) {
        const struct program_spec *program = &spec->programs[i];

        if (program->argv.count)
            *APPEND(message.probe.programs, message.probe.program_count) = (struct job_program){
                .argv = program->argv,
                .env = program->env,
                .cwd = program->wdir ? program->wdir : spec->cwd,
                .cwd_is_default = program->wdir == NULL,
                .path = program->path,
            };
    }
    for (int i = 0; i < claims->count; i++)
        if (claims->items[i].host->state == HOST_UP)
            keeper_ref_send(keepers_open(&request->keepers, claims->items[i].host), &message);
    free(message.probe.programs);
}

static void claim_head(struct check *check, struct request *request, const struct claims *claims)
{
    const struct named_host head = {.name = "localhost"};
    struct error ignored;

    for (int i = 0; i < claims->count; i++)
        if (host_is_here(claims->items[i].host))
            return;
    if (request->spec->program_count && !registry_find(request->list->registry, head.name))
        claims_add_new(&check->head, request->list->registry, &head, false, &ignored);
}

bool check_advance(struct check *check, struct request *request, const struct claims *claims)
{
    struct text text;

    if (check->probe_id == 0)
        claim_head(check, request, claims);
    if (!claims_await(claims, &request->client, request->since) ||
        !claims_await(&check->head, &request->client, request->since))
        return true;
    if (check->probe_id == 0) {
        check->probe_id = context_next_id(request->context);
        send_probes(check->probe_id, request, claims);
        send_probes(check->probe_id, request, &check->head);
    }
    EACH_KEEPER (keeper, &request->keepers)
        if (table_get(&check->replies, keeper->host->name) == NULL)
            return true;
    int status =
        findings_print(text_open(&text), request, claims,
                       check->head.count ? claims_host(&check->head, 0) : NULL, &check->replies);
    client_print(&request->client, FRAME_STDOUT, &text);
    if (status)
        request_set_status(request, status);
    return false;
}

void check_take_reply(struct check *check, const struct host *host, const struct message *reply)
{
    if (reply->id != check->probe_id || table_get(&check->replies, host->name))
        return;
    struct message *copy = xmalloc(sizeof *copy);
    message_copy(reply, copy);
    table_put(&check->replies, host->name, copy);
}

static void free_reply(void *reply)
{
    message_release(reply);
    free(reply);
}

void check_clear(struct check *check)
{
    claims_clear(&check->head);
    table_clear(&check->replies, free_reply);
}
