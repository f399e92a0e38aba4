#include "transport/connect/steps.h"

#include "util/os/clock.h"
#include "util/os/events.h"

static const double EXIT_SECONDS = 1; /* for a backend to end, after its stream has */
static const double CHECK_SECONDS = 0.002;
static const double STOPPED_SECONDS = 2; /* a timer this late means that we did not run */

static void on_wake(evutil_socket_t fd, short what, void *argument)
{
    struct steps *steps = argument;

    (void)fd, (void)what;
    if (!evtimer_pending(steps->deadline, NULL))
        steps_set_timeout(steps, steps->timeout);
    steps->next.run(steps->next.argument);
}

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    struct steps *steps = argument;

    (void)fd, (void)what;
    if (clock_seconds() > steps->due + STOPPED_SECONDS)
        steps_set_timeout(steps, steps->timeout);
    else
        steps->timed_out.run(steps->timed_out.argument);
}

void steps_init(struct steps *steps, struct connector *connector, struct step timed_out)
{
    *steps = (struct steps){
        .connector = connector,
        .wake = timer_new(connector->base, on_wake, steps),
        .deadline = timer_new(connector->base, on_deadline, steps),
        .timed_out = timed_out,
        .timeout = connector->settings->connect_timeout,
    };
    steps_set_timeout(steps, steps->timeout);
}

void steps_clear(struct steps *steps)
{
    event_free(steps->wake);
    event_free(steps->deadline);
}

struct event *steps_when_activated(struct steps *steps, struct step step)
{
    steps->next = step;
    return steps->wake;
}

void steps_later(struct steps *steps, double seconds, struct step step)
{
    timer_start(steps_when_activated(steps, step), seconds);
}

void steps_queue(struct steps *steps, struct limiter_ticket *ticket, const char *queue, int limit,
                 struct step step)
{
    struct event *wake = steps_when_activated(steps, step);

    if (limiter_enter(&steps->connector->limiter, queue, limit, ticket, wake))
        step.run(step.argument);
    else
        evtimer_del(steps->deadline);
}

static void check_exit(void *argument)
{
    struct steps *steps = argument;
    struct ending ending;

    if (backend_ended(steps->awaited, &ending) || clock_seconds() > steps->await_until)
        steps->after_exit.run(steps->after_exit.argument);
    else
        steps_later(steps, CHECK_SECONDS, steps->next);
}

void steps_await_exit(struct steps *steps, struct backend *backend, struct step step)
{
    steps->awaited = backend;
    steps->after_exit = step;
    steps->await_until = clock_seconds() + EXIT_SECONDS;
    steps_later(steps, 0, (struct step){check_exit, steps});
}

void steps_set_timeout(struct steps *steps, double seconds)
{
    /* Thousands of links may be opened in one turn of the loop, whose clock stands still. */
    event_base_update_cache_time(steps->connector->base);
    steps->due = clock_seconds() + seconds;
    if (seconds > 0)
        timer_start(steps->deadline, seconds);
    else
        evtimer_del(steps->deadline);
}

void steps_cancel(struct steps *steps)
{
    evtimer_del(steps->wake);
    evtimer_del(steps->deadline);
    steps->timeout = 0;
}
