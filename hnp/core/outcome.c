#include "hnp/core/outcome.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/core/job.h"
#include "hnp/core/output.h"
#include "hnp/core/phrase.h"
#include "hnp/core/post.h"
#include "util/status.h"

static const double VERDICT_DELAY = 0.5;
static const double SECONDS_TO_CONFIRM = 4; /* after the grace, for a host to report the deaths */
static const double SECONDS_TO_CONFIRM_IN_HASTE = 1;

static void set_status(struct run *run, int status)
{
    /* MPI_Abort may give 0, which must not hide a later failure under --keep-going. */
    if (!run->failed || (run->status == 0 && !run->killed))
        run->status = status;
    run->failed = true;
}

static void set_verdict(struct run *run, char *text)
{
    free(run->verdict);
    run->verdict = text;
}

static void kill_run(struct run *run, int grace_ms)
{
    double wait = grace_ms ? grace_ms / 1e3 + SECONDS_TO_CONFIRM : SECONDS_TO_CONFIRM_IN_HASTE;
    struct job *job;

    run->give_up_at = MIN(run->head->now + wait, run->killed ? run->give_up_at : INFINITY);
    run->killed = true;
    TAILQ_FOREACH (job, &run->jobs, siblings)
        job->doomed = true;
    posts_send(run, &(struct message){.type = MSG_KILL, .kill = {0, grace_ms}});
    if (run->stopped)
        posts_send(run, &(struct message){.type = MSG_SIGNAL, .signal = {SIGCONT}});
    head_stir(run->head);
}

void run_fail(struct run *run, int status, const char *format, ...)
{
    va_list arguments;

    if (run->killed)
        return;
    set_status(run, status);
    va_start(arguments, format);
    set_verdict(run, xvasprintf(format, arguments));
    va_end(arguments);
    run->verdict_at = run->head->now + VERDICT_DELAY;
    kill_run(run, GRACE_MS);
}

void job_fail(struct job *job, int status, const char *format, ...)
{
    va_list arguments;

    if (job->doomed)
        return;
    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    if (job->run->options->run.keep_going) {
        set_status(job->run, status);
        run_say(job->run, "%s", text);
        job_kill(job, GRACE_MS);
    } else {
        run_fail(job->run, status, "%s", text);
    }
    free(text);
}

/* Returns whether this is the first rank of its job to fail so. */
static bool list_failure(struct job *job, int rank, const char *what)
{
    struct run *run = job->run;
    struct failure *failure = NULL;
    const char *host = job_node(job, rank)->name;

    for (int i = 0; i < run->failure_count; i++)
        if (run->failures[i].job == job->number && strcmp(run->failures[i].what, what) == 0)
            failure = &run->failures[i];
    if (failure == NULL) {
        failure = APPEND(run->failures, run->failure_count);
        failure->job = job->number;
        failure->what = xstrdup(what);
    }
    *APPEND(failure->ranks.items, failure->ranks.count) = rank;
    if (!strv_has(&failure->hosts, host))
        strv_add(&failure->hosts, host);
    return failure->ranks.count == 1;
}

void outcome_list(struct job *job, int rank, int status, const char *what)
{
    set_status(job->run, status);
    list_failure(job, rank, what);
}

void rank_fail(struct job *job, int rank, int status, const char *what)
{
    struct run *run = job->run;

    if (job->doomed)
        return;
    if (!run->options->run.keep_going) {
        run_fail(run, status, "%s %s", phrase_rank(job, rank).text, what);
        return;
    }
    set_status(run, status);
    if (list_failure(job, rank, what))
        run_say(run, "%s %s; the others go on", phrase_rank(job, rank).text, what);
}

void outcome_revise(struct run *run, int status, const char *format, ...)
{
    va_list arguments;

    if (!run->verdict_is_echo || run->interrupted)
        return;
    run->verdict_is_echo = false;
    run->status = status;
    va_start(arguments, format);
    set_verdict(run, xvasprintf(format, arguments));
    va_end(arguments);
}

void run_lose_output(struct run *run, const struct node *node, const char *why)
{
    if (run->killed)
        return;
    set_status(run, STATUS_HOST_LOST);
    run_say(run, "%s: %s; its ranks had exited, but their last output is lost", node->name, why);
}

void run_abandon(struct run *run, int status)
{
    set_status(run, status);
    if (run->interrupted)
        return;
    run->interrupted = true;
    kill_run(run, GRACE_MS);
    output_repay(run);
}

void run_interrupt(struct run *run, int signal)
{
    if (run->interrupted)
        kill_run(run, 0);
    run_abandon(run, STATUS_SIGNAL_BASE + signal);
}

static void print_summary(struct run *run)
{
    struct text text;
    FILE *out = text_open(&text);

    fputs("muster: summary of what failed:\n", out);
    for (int i = 0; i < run->failure_count; i++) {
        struct failure *failure = &run->failures[i];

        fprintf(out, "  %s: %s\n",
                phrase_group(failure->job, &failure->ranks, &failure->hosts).text, failure->what);
    }
    run_print(run, FRAME_STDERR, &text);
}

void outcome_report(struct run *run, bool last)
{
    if (run->verdict && (last || head_is_due(run->head, run->verdict_at))) {
        run_say(run, "%s", run->verdict);
        head_log(run->head, "run %d: %s", run->id, run->verdict);
        free(run->verdict);
        run->verdict = NULL;
    }
    if (last && run->failure_count)
        print_summary(run);
}

void outcome_free(struct run *run)
{
    for (int i = 0; i < run->failure_count; i++) {
        free(run->failures[i].what);
        free(run->failures[i].ranks.items);
        strv_clear(&run->failures[i].hosts);
    }
    free(run->failures);
    free(run->verdict);
}
