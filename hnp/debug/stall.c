#include "hnp/debug/stall.h"

#include <string.h>
#include <sys/param.h>

#include "hnp/report/status.h"
#include "hnp/run/job.h"
#include "util/status.h"

static bool is_debugged(const struct run *run)
{
    const struct run_spec *spec = run->request.spec;

    EACH (other, &run->request.list->all)
        if (other->kind == REQUEST_DEBUG && strcmp(other->spec->target, run->id) == 0)
            return true;
    return spec->holds_all || spec->held.count || run->request.context->settings.is_debugged;
}

/* Whether the ranks are not at work yet, or the user or a slow reader keeps them from writing. */
static bool is_excused(const struct run *run)
{
    const struct request *request = &run->request;
    const struct job *first = TAILQ_FIRST(&run->jobs);

    return first == NULL || (!first->spawned && first->phase < JOB_RUNNING) || request->stopped ||
           client_is_behind(&request->client, FRAME_STDOUT) ||
           client_is_behind(&request->client, FRAME_STDERR) || is_debugged(run);
}

/* Until when output may have been held up on a link that was down. */
static double last_outage(const struct request *request)
{
    double last = 0;

    EACH_KEEPER (keeper, &request->keepers)
        last = MAX(last, keeper->host->is_reconnecting ? request->context->now
                                                       : keeper->host->reconnected_at);
    return last;
}

static bool has_stalled(struct run *run)
{
    struct request *request = &run->request;
    double *since = &request->keepers.streams.output_at, limit = request->spec->stall_timeout;

    /* The wait starts anew with each attempt, and after this process or the ranks were stopped. */
    *since = MAX(MAX(*since, run->times[AT_STARTED]),
                 MAX(request->stopped_at, request->list->registry->listening_since));
    if (is_excused(run))
        *since = request->context->now;
    if (request->context->now >= *since + limit)
        *since = MAX(*since, last_outage(request));
    return context_is_due(request->context, *since + limit);
}

static void report(struct run *run, const struct exchange *exchange)
{
    struct text text;

    fprintf(text_open(&text), "muster: no rank has written output for %g s (--stall-timeout)\n",
            run->request.spec->stall_timeout);
    status_print_run(text.file, run, exchange);
    client_print(&run->request.client, FRAME_STDERR, &text);
}

void stall_check(struct run *run, struct stack_dumps *dumps, const struct exchange *exchange)
{
    struct request *request = &run->request;
    bool is_ending = request->killed || request->closing;

    /* An open dump is that of --timeout, which is about to end the run. */
    if (request->spec->stall_timeout > 0 && !is_ending && !stack_dump_is_open(dumps, request) &&
        !run->is_stalled && has_stalled(run)) {
        run->is_stalled = true;
        report(run, exchange);
        stack_dump_begin(dumps, request, run);
    }
    if (!run->is_stalled || (!is_ending && stack_dump_advance(dumps, request)))
        return;
    run->is_stalled = false;
    stack_dump_drop(dumps, request);
    if (!is_ending)
        request_fail(request, STATUS_TIMEOUT, "the job has stalled, and was ended");
}
