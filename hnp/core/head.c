#include "hnp/core/head.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>

#include "hnp/core/node.h"
#include "hnp/core/outcome.h"
#include "hnp/core/run.h"
#include "hnp/core/state.h"
#include "util/alloc.h"
#include "util/status.h"

struct head *head_create(const struct head_io *io, const struct head_settings *settings)
{
    struct head *head = xcalloc(1, sizeof *head);

    head->io = *io;
    head->settings = *settings;
    head->now = head->listening_since = head->heartbeat_at = io->now(io->context);
    head->ledger_version = 1;
    TAILQ_INIT(&head->runs);
    TAILQ_INIT(&head->collectives);
    TAILQ_INIT(&head->fetches);
    TAILQ_INIT(&head->names);
    TAILQ_INIT(&head->lookups);
    return head;
}

void head_free(struct head *head)
{
    EACH_SAFELY (run, &head->runs)
        run_finish(run);
    nodes_free(head);
    table_clear(&head->jobs_by_name, NULL);
    free(head);
}

bool head_is_due(struct head *head, double when)
{
    if (when > head->now && when < head->next_deadline)
        head->next_deadline = when;
    return when <= head->now;
}

void head_stir(struct head *head)
{
    head->now = head->io.now(head->io.context);
    head->io.wake(head->io.context);
}

void head_log(struct head *head, const char *format, ...)
{
    va_list arguments;

    if (head->settings.cluster == NULL)
        return;
    va_start(arguments, format);
    char *line = xvasprintf(format, arguments);
    va_end(arguments);
    head->io.log(head->io.context, line);
    free(line);
}

int next_id(int *last)
{
    *last = *last == INT_MAX ? 1 : *last + 1;
    return *last;
}

void head_stop(struct head *head)
{
    head_stir(head);
    if (head->stopping)
        return;
    head->stopping = true;
    head_log(head, "stopping");
    EACH_SAFELY (run, &head->runs) {
        if (run->options->mode == MODE_STOP || run->options->mode == MODE_STATUS)
            continue;
        run_fail(run, STATUS_SIGNAL_BASE + SIGTERM, "cluster %s was stopped",
                 head->settings.cluster);
        run_interrupt(run, SIGTERM);
    }
}

double head_advance(struct head *head)
{
    bool queue_is_open = true;

    head->now = head->io.now(head->io.context);
    head->next_deadline = INFINITY;
    nodes_watch(head);
    EACH_SAFELY (run, &head->runs)
        run_advance(run, &queue_is_open);
    /* Last, so that a job sees a host down before the host is tried again. */
    nodes_tend(head);
    return head->next_deadline;
}

bool head_is_done(const struct head *head)
{
    const struct run *run;

    TAILQ_FOREACH (run, &head->runs, siblings)
        if (run->options->mode != MODE_STOP)
            return false;
    return head->stopping || head->settings.cluster == NULL;
}
