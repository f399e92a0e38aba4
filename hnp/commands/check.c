#include "hnp/commands/check.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/report/findings.h"

/* The list borrows from `spec`. */
static int list_programs(const struct run_spec *spec, struct job_program **list)
{
    int count = 0;

    for (const struct program_spec *at = spec->programs;
         at < spec->programs + spec->program_count && at->argv.count; at++)
        *APPEND(*list, count) = (struct job_program){
            .argv = at->argv,
            .env = at->env,
            .cwd = at->wdir ? at->wdir : spec->cwd,
            .cwd_is_default = at->wdir == NULL,
            .path = at->path,
        };
    return count;
}

static bool is_sent(const struct run_spec *spec, const struct program_spec *program)
{
    struct strv argv = {0};

    strv_add_all(&argv, &program->argv);
    sources_rename(spec, program->wdir, &argv);
    bool sent =
        spec->ship || spec->preload_binary || strcmp(argv.items[0], program->argv.items[0]) != 0;

    for (int i = 0; i < spec->preload_files.count; i++)
        sent |= argv.items[0][0] != '/' &&
                strcmp(basename(spec->preload_files.items[i]), basename(argv.items[0])) == 0;
    strv_clear(&argv);
    return sent;
}

static bool await_sources(struct check *check, struct request *request)
{
    struct job_program *programs = NULL;

    if (!sources_are_wanted(request->spec))
        return true;
    if (check->sources == NULL) {
        int count = list_programs(request->spec, &programs);

        check->sources = sources_start(request->spec, programs, count, false, request->context);
    }
    free(programs);
    return sources_await(check->sources, &request->client);
}

static void send_probes(int id, struct request *request, const struct claims *claims)
{
    const struct run_spec *spec = request->spec;
    struct message message = {.type = MSG_PROBE, .id = id};
    const struct strv nothing = {(char *[]){"", NULL}, 1}; /* only its directory is looked for */

    message.probe.program_count = list_programs(spec, &message.probe.programs);
    for (int i = 0; i < message.probe.program_count; i++)
        if (is_sent(spec, &spec->programs[i]))
            message.probe.programs[i].argv = nothing;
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
        claims_add_new(&check->head, request->list->registry, &head, CLAIM_LISTED, &ignored);
}

static void begin_trial(struct check *check, struct request *request)
{
    if (!request->spec->tunnel)
        EACH_KEEPER (keeper, &request->keepers)
            trial_add_host(&check->trial, keeper->host, true);
    trial_begin(&check->trial, &request->keepers, TRIAL_IDLE);
}

bool check_advance(struct check *check, struct request *request, struct claims *claims)
{
    struct text text;

    if (check->probe_id == 0)
        claim_head(check, request, claims);
    if (!await_sources(check, request) || !claims_await(claims, &request->client, request->since) ||
        !claims_await(&check->head, &request->client, request->since))
        return true;
    if (!registry_await_devices(request->list->registry))
        return true;
    if (check->probe_id == 0) {
        check->probe_id = context_next_id(request->context);
        send_probes(check->probe_id, request, claims);
        begin_trial(check, request);
        send_probes(check->probe_id, request, &check->head);
    }
    if (trial_advance(&check->trial, &request->keepers))
        return true;
    EACH_KEEPER (keeper, &request->keepers)
        if (table_get(&check->replies, keeper->host->name) == NULL)
            return true;
    int status = findings_print(text_open(&text), request, claims,
                                check->head.count ? claims_host(&check->head, 0) : NULL,
                                &check->replies, &check->trial, check->sources);

    client_print(&request->client, FRAME_STDOUT, &text);
    if (status)
        request_set_status(request, status);
    return false;
}

void check_take_reply(struct check *check, const struct host *host, const struct message *reply)
{
    if (trial_take_reply(&check->trial, host, reply) || reply->id != check->probe_id ||
        table_get(&check->replies, host->name))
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
    trial_clear(&check->trial);
    if (check->sources)
        task_release(&check->sources->task);
    table_clear(&check->replies, free_reply);
}
