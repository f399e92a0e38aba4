#include "hnp/commands/check.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/report/findings.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

struct host_check {
    struct message reply; /* first, so that the table of replies can hold this struct */
    struct check *check;
    struct call call;
};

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
    CLEANUP(strv_clear) struct strv argv = {0};

    strv_add_all(&argv, &program->argv);
    sources_rename(spec, program->wdir, &argv);
    bool sent =
        spec->ship || spec->preload_binary || strcmp(argv.items[0], program->argv.items[0]) != 0;

    CLEANUP_FREE char *path = path_from(spec->cwd, argv.items[0]);

    sent |= spec->mirrors && !program->wdir && strchr(argv.items[0], '/') &&
            place_within(spec->cwd, path);
    for (int i = 0; i < spec->preload_files.count; i++)
        sent |= argv.items[0][0] != '/' &&
                strcmp(basename(spec->preload_files.items[i]), basename(argv.items[0])) == 0;
    return sent;
}

static bool await_sources(struct check *check, struct request *request)
{
    struct job_program *programs = NULL;

    if (!sources_are_wanted(request->spec))
        return true;
    if (check->sources == NULL) {
        int count = list_programs(request->spec, &programs);

        check->sources = sources_start(&(struct sources_request){request->spec, programs, count,
                                                                 .mirror = &(struct run_mirror){0}},
                                       request->context);
    }
    free(programs);
    return sources_await(check->sources, &request->client);
}

static void on_reply(void *owner, const struct message *reply)
{
    struct host_check *asked = owner;

    message_copy(reply, &asked->reply);
    asked->check->open_calls--;
}

static void ask_host(struct check *check, struct keeper_ref *keeper, const struct message *request)
{
    struct host_check *asked = xmemdup(&(struct host_check){.check = check}, sizeof *asked);

    table_put(&check->replies, keeper->host->name, asked);
    check->open_calls++;
    call(&asked->call, &keeper->peer, request, NO_DEADLINE, on_reply, asked);
}

static void ask_hosts(struct check *check, struct request *request, const struct claims *claims)
{
    const struct run_spec *spec = request->spec;
    struct message message = {.type = MSG_CHECK};
    const struct strv nothing = {(char *[]){"", NULL}, 1}; /* only its directory is looked for */

    message.check.program_count = list_programs(spec, &message.check.programs);
    for (int i = 0; i < message.check.program_count; i++)
        if (is_sent(spec, &spec->programs[i]))
            message.check.programs[i].argv = nothing;
    for (int i = 0; i < claims->count; i++)
        if (claims->items[i].host->state == HOST_UP &&
            !table_get(&check->replies, claims->items[i].host->name))
            ask_host(check, keepers_open(&request->keepers, claims->items[i].host), &message);
    free(message.check.programs);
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

static void begin_search(struct check *check, struct request *request)
{
    struct search_request asked = {.is_check = true};

    EACH_KEEPER (keeper, &request->keepers) {
        *APPEND(asked.all.items, asked.all.count) = keeper->host;
        if (keeper->host->network.stack)
            *APPEND(asked.used.items, asked.used.count) = keeper->host;
    }
    run_network_init(&check->network, &request->list->prober, request->spec);
    search_begin(&check->search, &check->network, asked);
}

bool check_advance(struct check *check, struct request *request, struct claims *claims)
{
    struct text text;

    if (!check->has_asked)
        claim_head(check, request, claims);
    if (!await_sources(check, request) || !claims_await(claims, &request->client, request->since) ||
        !claims_await(&check->head, &request->client, request->since))
        return true;
    if (!registry_await_devices(request->list->registry))
        return true;
    if (!check->has_asked) {
        check->has_asked = true;
        ask_hosts(check, request, claims);
        begin_search(check, request);
        ask_hosts(check, request, &check->head);
    }
    if (!search_advance(&check->search) || check->open_calls)
        return true;
    int status = findings_print(text_open(&text), request, claims,
                                check->head.count ? claims_host(&check->head, 0) : NULL,
                                &check->replies, &check->search, check->sources);

    client_print(&request->client, FRAME_STDOUT, &text);
    if (status)
        request_set_status(request, status);
    return false;
}

static void free_host_check(void *value)
{
    CLEANUP_FREE struct host_check *asked = value;

    call_cancel(&asked->call);
    message_release(&asked->reply);
}

void check_clear(struct check *check)
{
    claims_clear(&check->head);
    search_clear(&check->search);
    if (check->has_asked)
        run_network_clear(&check->network);
    sources_release(check->sources);
    table_clear(&check->replies, free_host_check);
}
