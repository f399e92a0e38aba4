#include "hnp/hosts/silence.h"

#include <sys/param.h>

static const double BEATS_PER_TIMEOUT = 8;
static const double LONGEST_BACK_OFF_SECONDS = 120; /* Linux's */
static const double SLACK_SECONDS = 1;

double silence_between_beats(double timeout)
{
    return timeout / BEATS_PER_TIMEOUT;
}

double silence_longest(double timeout)
{
    return silence_between_beats(timeout) + timeout + MIN(timeout, LONGEST_BACK_OFF_SECONDS) +
           SLACK_SECONDS;
}

double silence_login_seconds(double last_login)
{
    return 2 * last_login + SLACK_SECONDS;
}

void silence_clear(struct silence *silence)
{
    if (silence->probe)
        silence->context->io.close(silence->probe);
    *silence = (struct silence){0};
}

static void end_probe(struct silence *silence, bool was_answered)
{
    context_wake(silence->context);
    context_check_links_by(silence->context, silence->context->now);
    silence_clear(silence);
    silence->state = was_answered ? PROBE_ANSWERED : PROBE_FAILED;
}

static void on_probe_frame(void *silence, const struct frame *frame)
{
    (void)frame;
    end_probe(silence, true);
}

static void on_probe_closed(void *silence, const char *why)
{
    (void)why;
    end_probe(silence, false);
}

static void send_probe(struct silence *silence, struct context *context,
                       const struct silent_link *link)
{
    static const struct link_handler handler = {.frame = on_probe_frame, .closed = on_probe_closed};

    *silence = (struct silence){context, PROBE_SENT,
                                .probe_deadline =
                                    context->now + silence_login_seconds(link->login_seconds)};
    silence->probe = context->io.open(context->io.owner, &link->target, &handler, silence);
}

bool silence_probe(struct silence *silence, struct context *context, const struct silent_link *link)
{
    if (silence->state == PROBE_NOT_SENT || silence->state == PROBE_FAILED)
        send_probe(silence, context, link);
    return silence->state == PROBE_ANSWERED;
}

static bool may_recover(struct silence *silence, struct context *context,
                        const struct silent_link *link)
{
    if (link->is_local ||
        context_is_due(context, link->heard + silence_longest(context->settings.link_timeout)))
        return false;
    if (link->needs_typing || silence->state == PROBE_ANSWERED)
        return true;
    if (silence->state == PROBE_NOT_SENT)
        send_probe(silence, context, link);
    return silence->state == PROBE_SENT && !context_is_due(context, silence->probe_deadline);
}

int silence_check(struct silence *silence, struct context *context, const struct silent_link *link,
                  struct error *err)
{
    double timeout = context->settings.link_timeout;

    /* The outage may have begun just before a beat. */
    if (!context_is_due(context, link->heard + silence_between_beats(timeout) + timeout)) {
        silence_clear(silence);
        return 0;
    }
    error_set(err, "its link has been silent for %g s (--link-timeout)", timeout);
    if ((context->settings.reconnect > 0 && context->io.reconnect(link->link, err->text)) ||
        may_recover(silence, context, link))
        return 0;
    return fail(err, "%s%s", err->text,
                silence->state == PROBE_ANSWERED ? ", although it takes a new login" : "");
}
