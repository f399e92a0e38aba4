#include "hnp/core/reach.h"

#include <stdlib.h>

#include "hnp/core/node.h"
#include "hnp/core/output.h"
#include "hnp/core/phrase.h"
#include "hnp/core/roster.h"

static const double PROGRESS_DELAY = 1, PROGRESS_INTERVAL = 0.25;

static int refuse_stranger(const struct run *run, const char *name, struct error *err)
{
    const char *cluster = run->head->settings.cluster;

    if (run->options->mode == MODE_REMOVE_HOST)
        return fail(err, "%s is not in cluster %s; see: muster --cluster %s --status", name,
                    cluster, cluster);
    return fail(err, "%s is not in cluster %s; run: muster --cluster %s --add-host %s", name,
                cluster, cluster, name);
}

static int check_members(struct run *run, const struct named_hosts *hosts, struct error *err)
{
    for (int i = 0; run->head->settings.cluster && i < hosts->count; i++) {
        const struct node *node = node_find_member(run->head, &hosts->items[i]);

        if (node == NULL)
            return refuse_stranger(run, hosts->items[i].name, err);
        if (node_check_login(node, &hosts->items[i], err) < 0)
            return -1;
    }
    return 0;
}

int run_claim_hosts(struct run *run, struct claims *claims, struct error *err)
{
    struct head *head = run->head;
    const struct options *options = run->options;
    const char *local_name = head->settings.cluster ? NULL : head->settings.hostname;
    struct named_hosts hosts = {0};
    int result = request_hosts(&options->run.request, local_name, &hosts, err);

    if (result == 0)
        result = check_members(run, &hosts, err);
    for (int i = 0; result == 0 && i < hosts.count; i++) {
        struct node *node = claims_add(claims, head, &hosts.items[i]);

        if (options->run.dry_run && options->run.topology)
            node_imagine(node, options->run.topology);
        else if (!node->member)
            node_connect(node);
    }
    run->whole_cluster = hosts.count == 0;
    named_hosts_clear(&hosts);
    return result;
}

void run_show_progress(struct run *run, const char *text)
{
    if (*text || run->shows_progress)
        run_tell(run, &(struct message){.type = MSG_PROGRESS, .text = {text}});
    run->shows_progress = *text;
}

/* A lost member is down until it is up again, however often it is being tried. */
static bool is_pending(const struct node *node)
{
    return node->state != NODE_UP && node->state != NODE_DOWN && !(node->member && node->problem);
}

static void report_pending(struct run *run, const struct claims *claims)
{
    struct strv pending = {0};

    for (int i = 0; i < claims->count; i++)
        if (is_pending(claim_node(&claims->items[i])))
            strv_add(&pending, claims->items[i].node->name);
    char *text =
        xasprintf("muster: %d of %d hosts have answered; waiting for %s",
                  claims->count - pending.count, claims->count, phrase_hosts(&pending).text);
    run_show_progress(run, text);
    free(text);
    strv_clear(&pending);
    run->progress_at = run->head->now + PROGRESS_INTERVAL;
    head_is_due(run->head, run->progress_at);
}

bool run_await_hosts(struct run *run, const struct claims *claims, double since)
{
    for (int i = 0; i < claims->count; i++) {
        if (!is_pending(claim_node(&claims->items[i])))
            continue;
        if (head_is_due(run->head, since + PROGRESS_DELAY) &&
            head_is_due(run->head, run->progress_at))
            report_pending(run, claims);
        return false;
    }
    run_show_progress(run, "");
    return true;
}

void run_describe_links(struct run *run, const struct claims *claims)
{
    const struct head_io *io = &run->head->io;

    for (int i = 0; run->options->run.verbose && i < claims->count; i++) {
        const struct node *node = claim_node(&claims->items[i]);

        if (node->link && node->state == NODE_UP)
            run_say(run, "%s: link %s (%s), up in %.0f ms", node->name, io->kind(node->link),
                    io->reason(node->link), node->login_seconds * 1e3);
    }
}
