#include "hnp/base/context.h"

#include <limits.h>
#include <math.h>

#include "util/alloc.h"

static const double PAUSE_SECONDS_EACH = 2e-6;

enum {
    SMALL_PASS = 1000
};

void context_init(struct context *context, const struct hnp_io *io,
                  const struct hnp_settings *settings)
{
    *context = (struct context){.io = *io, .settings = *settings, .ledger_version = 1};
    call_table_init(&context->calls);
    context_begin_turn(context);
}

void context_begin_turn(struct context *context)
{
    context->now = context->io.now(context->io.owner);
    context->next_deadline = INFINITY;
}

bool context_is_due(struct context *context, double when)
{
    if (when > context->now && when < context->next_deadline)
        context->next_deadline = when;
    return when <= context->now;
}

void context_wake(struct context *context)
{
    context->now = context->io.now(context->io.owner);
    context->io.wake(context->io.owner);
}

void context_ledger_changed(struct context *context)
{
    context->ledger_version++;
}

void context_check_links_by(struct context *context, double when)
{
    if (when < context->links_due)
        context->links_due = when;
}

double pause_for_pass(int size)
{
    return size < SMALL_PASS ? 0 : size * PAUSE_SECONDS_EACH;
}

int context_next_id(struct context *context)
{
    return next_id(&context->last_id);
}

void context_log(struct context *context, const char *format, ...)
{
    va_list arguments;

    if (context->settings.cluster == NULL)
        return;
    va_start(arguments, format);
    CLEANUP_FREE char *line = xvasprintf(format, arguments);
    va_end(arguments);
    context->io.log(context->io.owner, line);
}

int next_id(int *last)
{
    *last = *last == INT_MAX ? 1 : *last + 1;
    return *last;
}
