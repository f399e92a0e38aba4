#include "hnp/core/run.h"

#include <signal.h>
#include <stdlib.h>

#include "hnp/core/command.h"
#include "hnp/core/job.h"
#include "hnp/core/names.h"
#include "hnp/core/node.h"
#include "hnp/core/outcome.h"
#include "hnp/core/output.h"
#include "hnp/core/phrase.h"
#include "hnp/core/post.h"
#include "hnp/core/rank.h"
#include "hnp/report/status.h"
#include "hnp/report/timing.h"
#include "util/status.h"

static const double PROGRESS_DELAY = 1, PROGRESS_INTERVAL = 0.25;
static const double SECONDS_TO_PAUSE = 2;

struct run *head_submit(struct head *head, const struct options *options, const char *name,
                        void *client)
{
    struct run *run = xcalloc(1, sizeof *run);

    head_stir(head);
    run->head = head;
    run->id = next_id(&head->last_run);
    run->name = xstrdup(name);
    run->options = options;
    run->client = client;
    run->times[AT_SUBMIT] = head->now;
    TAILQ_INIT(&run->jobs);
    TAILQ_INSERT_TAIL(&head->runs, run, siblings);
    head->starting |= options->mode == MODE_START;
    if (head->stopping && options->mode != MODE_STOP)
        run_fail(run, STATUS_REFUSED, "cluster %s is stopping", head->settings.cluster);
    return run;
}

static int check_members(struct head *head, const struct named_hosts *hosts, struct error *err)
{
    const char *cluster = head->settings.cluster;

    for (int i = 0; cluster && i < hosts->count; i++)
        if (node_find_member(head, &hosts->items[i]) == NULL)
            return fail(err, "%s is not in cluster %s; run: muster --cluster %s --add-host %s",
                        hosts->items[i].name, cluster, cluster, hosts->items[i].name);
    return 0;
}

int run_claim_hosts(struct run *run, struct claims *claims, struct error *err)
{
    struct head *head = run->head;
    const struct options *options = run->options;
    const char *local_name = head->settings.cluster ? NULL : head->settings.hostname;
    struct named_hosts hosts = {0};
    int result = request_hosts(&options->request, local_name, &hosts, err);

    if (result == 0)
        result = check_members(head, &hosts, err);
    for (int i = 0; result == 0 && i < hosts.count; i++) {
        struct node *node = claims_add(claims, head, &hosts.items[i]);

        if (options->dry_run && options->topology)
            node_imagine(node, options->topology);
        else if (!node->member)
            node_connect(node);
    }
    run->whole_cluster = hosts.count == 0;
    named_hosts_clear(&hosts);
    return result;
}

static void show_progress(struct run *run, const char *text)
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
    show_progress(run, text);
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
    show_progress(run, "");
    return true;
}

void run_host_lost(struct run *run, struct node *node, const char *why)
{
    struct seat *seat = node->index < run->seat_count ? &run->seats[node->index] : NULL;

    if (seat == NULL || (seat->post == NULL && !seat->share.listed))
        return;
    if (seat->in_use == 0 && !run->killed)
        run_say(run, "%s: %s; no rank was running there", node->name, why);
    if (seat->post)
        post_close(seat->post);
    EACH_SAFELY (job, &run->jobs)
        ranks_lose_host(job, node, why);
    input_grant(run);
}

/* Ctrl-Z stops a direct run's HNP too, which its daemons must not take for a lost link. */
static void set_stopped(struct run *run, bool stopped)
{
    if (run->stopped == stopped)
        return;
    run->stopped = stopped;
    run->stop_confirmed = false;
    run->stopped_at = run->head->now;
    posts_send(run, &(struct message){.type = MSG_SIGNAL, .signal = {stopped ? SIGSTOP : SIGCONT}});
    if (run->head->settings.cluster == NULL)
        nodes_pause(run->head, stopped);
}

static void confirm_stop(struct run *run)
{
    if (!run->stopped || run->stop_confirmed ||
        (run->head->pausing_nodes && !head_is_due(run->head, run->stopped_at + SECONDS_TO_PAUSE)))
        return;
    run->stop_confirmed = true;
    run_tell(run, &(struct message){.type = MSG_STOPPED});
}

static void take_signal(struct run *run, const struct message *message)
{
    int signal = message->signal.number;

    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP)
        run_interrupt(run, signal);
    else if (signal == SIGTSTP || signal == SIGCONT)
        set_stopped(run, signal == SIGTSTP);
    else
        posts_send(run, message);
}

void head_client_frame(struct run *run, const struct frame *frame)
{
    struct message message;
    struct error err;

    if (frame->kind == FRAME_STDIN && (long)frame->data.size <= run->stdin_credit) {
        input_forward(run, frame);
        return;
    }
    if (frame->kind != FRAME_MESSAGE || message_from_frame(frame, &message, &err) < 0) {
        run_fail(run, STATUS_REFUSED, "the client broke the protocol");
        return;
    }
    if (message.type == MSG_CREDIT)
        output_written(run, &message.credit);
    else
        head_stir(run->head);
    if (message.type == MSG_SIGNAL)
        take_signal(run, &message);
    if (message.type == MSG_EXIT)
        run_abandon(run, message.exit.status);
    message_release(&message);
}

void head_client_lost(struct run *run)
{
    head_stir(run->head);
    run->client_lost = true;
    run_abandon(run, STATUS_SIGNAL_BASE + SIGHUP);
}

static void check_timeout(struct run *run)
{
    double limit = run->options->timeout;
    struct text text;

    if (limit <= 0 || run->killed || run->phase != RUN_ACTIVE ||
        !head_is_due(run->head, run->times[AT_SUBMIT] + limit))
        return;
    FILE *out = text_open(&text);
    fprintf(out, "muster: timed out after %g s (--timeout, MPIEXEC_TIMEOUT)\n", limit);
    status_print_run(out, run);
    run_print(run, FRAME_STDERR, &text);
    head_log(run->head, "run %d: timed out", run->id);
    run_abandon(run, STATUS_TIMEOUT);
}

/* A host that does not report its ranks dead is left to end them when its link or keeper goes. */
static void give_up(struct run *run)
{
    struct post *post;

    for (int at = 0; (post = post_next(run, &at));) {
        struct node *node = post->node;

        /* With no rank left it may only be waiting for a slow reader of its output. */
        if (run_seat(run, node)->in_use == 0 && !run->interrupted)
            continue;
        run_say(run, "%s has not confirmed the end of its ranks; it is no longer waited for",
                node->name);
        post_end(post);
        run_host_lost(run, node, "it did not answer");
    }
}

/* A keeper is kept while the run might use its host again. */
static void end_idle_posts(struct run *run)
{
    struct post *post;

    for (int at = 0; (post = post_next(run, &at));) {
        struct node *node = post->node;
        bool wanted = !node->leaving && (node->member || node->claims);

        if (run->phase == RUN_CLOSING || (!wanted && run_seat(run, node)->in_use == 0))
            if (!post->ending)
                post_end(post);
    }
}

/* Returns whether there is more to do. */
static bool advance_jobs(struct run *run, bool *queue_is_open)
{
    if (!run->begun && !run->killed)
        job_begin_first(run);
    run->begun = true;
    EACH_SAFELY (job, &run->jobs)
        job_advance(job, queue_is_open);
    lookups_expire(run);
    return !TAILQ_EMPTY(&run->jobs);
}

static bool advance_work(struct run *run, bool *queue_is_open)
{
    enum mode mode = run->options->mode;
    bool needs_members = mode != MODE_START && mode != MODE_STOP && mode != MODE_STATUS;

    if (run->head->starting && needs_members && !run->killed)
        return true;
    return mode == MODE_RUN ? advance_jobs(run, queue_is_open) : command_advance(run);
}

void run_advance(struct run *run, bool *queue_is_open)
{
    check_timeout(run);
    confirm_stop(run);
    if (run->killed && head_is_due(run->head, run->give_up_at))
        give_up(run);
    if (run->phase == RUN_ACTIVE && !advance_work(run, queue_is_open)) {
        run->phase = RUN_CLOSING;
        run->times[AT_EXITED] = run->head->now;
        show_progress(run, "");
        /* Detached processes are spared only after a success. */
        if (run->failed && !run->killed)
            posts_send(run, &(struct message){.type = MSG_KILL, .kill = {0, GRACE_MS}});
    }
    end_idle_posts(run);
    if (run->phase == RUN_CLOSING && run->post_count == 0)
        run_finish(run);
    else
        outcome_report(run, false);
}

void run_finish(struct run *run)
{
    struct head *head = run->head;

    outcome_report(run, true);
    if (run->options->timing && run->options->mode == MODE_RUN)
        timing_report(run);
    names_drop_run(run);
    claims_clear(&run->claims);
    for (int i = 0; i < run->seat_count; i++) {
        head->nodes[i]->claims -= run->seats[i].share.listed;
        free(run->seats[i].node_ranks);
    }
    TAILQ_REMOVE(&head->runs, run, siblings);
    head->io.finish(run->client, run->status);
    outcome_free(run);
    table_clear(&run->topics, NULL);
    strv_clear(&run->preloads);
    free(run->seats);
    free(run->greeting);
    free(run->name);
    free(run);
}
