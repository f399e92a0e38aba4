#include "hnp/core/command.h"

#include <stdlib.h>

#include "hnp/core/node.h"
#include "hnp/core/outcome.h"
#include "hnp/core/output.h"
#include "hnp/core/post.h"
#include "hnp/core/reach.h"
#include "hnp/core/roster.h"
#include "hnp/report/check.h"
#include "hnp/report/status.h"
#include "util/status.h"

static void claim_new_members(struct run *run)
{
    struct head *head = run->head;
    bool is_start = run->options->mode == MODE_START;
    struct named_hosts hosts = {0};
    struct error err;

    if (request_hosts(&run->options->run.request, is_start ? head->settings.hostname : NULL, &hosts,
                      &err) < 0)
        run_fail(run, STATUS_REFUSED, "%s", err.text);
    for (int i = 0; !run->killed && i < hosts.count; i++) {
        struct node *node = claims_add(&run->claims, head, &hosts.items[i]);

        if (node_check_login(node, &hosts.items[i], &err) < 0) {
            run_fail(run, STATUS_REFUSED, "%s", err.text);
            break;
        }
        node->may_be_twin = !is_start;
        node->leaving = false;
        node_connect(node);
    }
    named_hosts_clear(&hosts);
}

/* A host that is a member already takes the new count. */
static void admit_members(struct run *run)
{
    for (int i = 0; i < run->claims.count; i++) {
        struct node *node = claim_node(&run->claims.items[i]);

        node->member = true;
        node->leaving = false;
        node->slots = run->claims.items[i].slots;
        node->slots.elastic = false;
        head_log(run->head, "%s has joined with %d slots", node->name,
                 host_slots_count(&node->slots, node->topology));
    }
    run_describe_links(run, &run->claims);
    run->head->ledger_version++;
    head_stir(run->head);
}

/* All the hosts join, or none. */
static bool add_hosts(struct run *run)
{
    if (!run->begun)
        claim_new_members(run);
    bool answered = run_await_hosts(run, &run->claims, run->times[AT_SUBMIT]);
    for (int i = 0; i < run->claims.count; i++) {
        const struct node *node = claim_node(&run->claims.items[i]);

        if (node->state == NODE_DOWN || (answered && node->state != NODE_UP))
            run_fail(run, STATUS_HOST_LOST, "%s: %s", node->name,
                     node->problem ? node->problem : "it was removed");
    }
    if (answered && !run->killed)
        admit_members(run);
    return !answered;
}

static void remove_hosts(struct run *run)
{
    struct error err;

    if (run_claim_hosts(run, &run->claims, &err) < 0) {
        run_fail(run, STATUS_REFUSED, "%s", err.text);
        return;
    }
    for (int i = 0; i < run->claims.count; i++) {
        struct node *node = claim_node(&run->claims.items[i]);

        node->member = false;
        node->leaving = true;
        if (node->in_use)
            run_say(run, "%s will leave when its %d rank%s ended", node->name, node->in_use,
                    node->in_use == 1 ? " has" : "s have");
    }
    run->head->ledger_version++;
    head_stir(run->head);
}

static void send_probe(struct post *post)
{
    const struct options *options = post->run->options;
    struct message message = {.type = MSG_PROBE, .id = next_id(&post->run->head->last_request)};

    for (int i = 0; i < options->run.program_count; i++) {
        const struct program_spec *app = &options->run.programs[i];

        if (app->argv.count)
            *APPEND(message.probe.programs, message.probe.program_count) = (struct job_program){
                .argv = app->argv,
                .env = app->env,
                .cwd = app->wdir ? app->wdir : options->run.cwd,
                .cwd_is_default = app->wdir == NULL,
                .path = app->path,
            };
    }
    post->awaited_reply = message.id;
    post_send(post, &message);
    free(message.probe.programs);
}

static bool check(struct run *run)
{
    struct post *post;
    struct text text;
    struct error err;

    if (!run->begun && run_claim_hosts(run, &run->claims, &err) < 0)
        run_fail(run, STATUS_REFUSED, "%s", err.text);
    if (run->killed || !run_await_hosts(run, &run->claims, run->times[AT_SUBMIT]))
        return true;
    for (int i = 0; run->times[AT_HOSTS_UP] == 0 && i < run->claims.count; i++)
        if (run->claims.items[i].node->state == NODE_UP)
            send_probe(post_open(run, run->claims.items[i].node));
    run->times[AT_HOSTS_UP] = run->head->now;
    for (int at = 0; (post = post_next(run, &at));)
        if (post->awaited_reply)
            return true;
    run->status = check_print(text_open(&text), run);
    run_print(run, FRAME_STDOUT, &text);
    return false;
}

static void show_status(struct run *run)
{
    struct text text;

    (run->options->json ? status_print_json : status_print)(text_open(&text), run->head);
    run_print(run, FRAME_STDOUT, &text);
}

static bool advance(struct run *run)
{
    enum mode mode = run->options->mode;

    if (mode == MODE_CHECK)
        return check(run);
    if (mode == MODE_START || mode == MODE_ADD_HOST)
        return add_hosts(run);
    if (mode == MODE_STOP) {
        if (!run->begun)
            head_stop(run->head);
        return true; /* until the head itself goes */
    }
    if (mode == MODE_REMOVE_HOST)
        remove_hosts(run);
    else
        show_status(run);
    return false;
}

bool command_advance(struct run *run)
{
    bool busy = !run->killed && advance(run) && !run->killed;

    run->begun = true;
    if (run->options->mode == MODE_START && !busy) {
        run->head->starting = false;
        if (run->failed)
            head_stop(run->head);
    }
    return busy;
}
