#include "hnp/core/run.h"

#include <stdlib.h>

#include "hnp/core/command.h"
#include "hnp/core/control.h"
#include "hnp/core/job.h"
#include "hnp/core/names.h"
#include "hnp/core/outcome.h"
#include "hnp/core/output.h"
#include "hnp/core/phrase.h"
#include "hnp/core/post.h"
#include "hnp/core/rank.h"
#include "hnp/core/reach.h"
#include "hnp/core/roster.h"
#include "hnp/report/status.h"
#include "hnp/report/timing.h"
#include "util/status.h"

static const double SECONDS_TO_CLOSE = 10;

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
    if (head->stopping && options->mode != MODE_STOP && options->mode != MODE_STATUS)
        run_fail(run, STATUS_REFUSED, "cluster %s is stopping", head->settings.cluster);
    return run;
}

void run_host_lost(struct run *run, struct node *node, const char *why)
{
    struct seat *seat = node->index < run->seat_count ? &run->seats[node->index] : NULL;

    if (seat == NULL || (seat->post == NULL && !seat->share.listed))
        return;
    if (seat->in_use == 0 && seat->post && seat->post->plans_drained != seat->post->plans)
        run_lose_output(run, node, why);
    else if (seat->in_use == 0 && !run->killed)
        run_say(run, "%s: %s; no rank was running there", node->name, why);
    if (seat->post)
        post_close(seat->post);
    EACH_SAFELY (job, &run->jobs)
        ranks_lose_host(job, node, why);
    input_grant(run);
}

static void check_timeout(struct run *run)
{
    double limit = run->options->run.timeout;
    struct text text;

    if (limit <= 0 || run->interrupted || !head_is_due(run->head, run->times[AT_SUBMIT] + limit))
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

/* With a slow reader the wait is the user's own doing. Otherwise they must be told who holds us up.
 */
static void report_slow_close(struct run *run)
{
    struct strv hosts = {0};
    struct post *post;

    if (run->unwritten[FRAME_STDOUT] || run->unwritten[FRAME_STDERR])
        run->close_notice_at = run->head->now + SECONDS_TO_CLOSE;
    if (!head_is_due(run->head, run->close_notice_at) || run->told_of_slow_close)
        return;
    for (int at = 0; (post = post_next(run, &at));)
        strv_add(&hosts, post->node->name);
    run_say(run, "all ranks have exited; still waiting for %s to clean up (Ctrl-C gives up)",
            phrase_hosts(&hosts).text);
    run->told_of_slow_close = true;
    strv_clear(&hosts);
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
    run_confirm_stop(run);
    if (run->killed && head_is_due(run->head, run->give_up_at))
        give_up(run);
    if (run->phase == RUN_ACTIVE && !advance_work(run, queue_is_open)) {
        run->phase = RUN_CLOSING;
        run->times[AT_EXITED] = run->head->now;
        run->close_notice_at = run->head->now + SECONDS_TO_CLOSE;
        run_show_progress(run, "");
        /* Detached processes are spared only after a success. */
        if (run->failed && !run->killed)
            posts_send(run, &(struct message){.type = MSG_KILL, .kill = {0, GRACE_MS}});
    }
    end_idle_posts(run);
    if (run->phase == RUN_CLOSING && run->post_count == 0) {
        run_finish(run);
        return;
    }
    outcome_report(run, false);
    if (run->phase == RUN_CLOSING)
        report_slow_close(run);
}

void run_finish(struct run *run)
{
    struct head *head = run->head;

    outcome_report(run, true);
    if (run->options->run.timing && run->options->mode == MODE_RUN)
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
