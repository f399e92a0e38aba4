#include "transport/dial/dial.h"

#include <stdlib.h>

#include "transport/dial/explain.h"
#include "transport/dial/image.h"
#include "transport/dial/state.h"
#include "util/alloc.h"
#include "util/os/clock.h"

static const double PATIENCE_SECONDS = 1; /* for a carrier to end, after its stream has */
static const double CHECK_SECONDS = 0.002;
static const double STOPPED_SECONDS = 2; /* a timer this late means that we did not run */

static void on_turn_over(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what, (void)argument;
}

struct dialer *dialer_create(struct event_base *base, const struct link_settings *settings)
{
    struct dialer dialer = {base, settings, .reaper = reaper_create(base)};

    dialer.same_turn = must_have(evtimer_new(base, on_turn_over, NULL));
    return xmemdup(&dialer, sizeof dialer);
}

void dialer_free(struct dialer *dialer)
{
    reaper_free(dialer->reaper);
    event_free(dialer->same_turn);
    free(dialer);
}

static void drop_setup(struct dialer *dialer)
{
    setup_free(dialer->setup);
    dialer->setup = NULL;
}

/* Dials that start together share one reading of the user's ssh files. A later one must see a key
 * revoked since, even if dials to dead hosts have been under way all the time. */
static void refresh_setup(struct dialer *dialer)
{
    if (evtimer_pending(dialer->same_turn, NULL))
        return;
    drop_setup(dialer);
    event_active(dialer->same_turn, EV_TIMEOUT, 0);
}

void dial_later(struct dial *dial, dial_step *step, double seconds)
{
    struct timeval pause = clock_interval(seconds);

    dial->next = step;
    evtimer_add(dial->wake, &pause);
}

void dial_allow(struct dial *dial, double seconds)
{
    struct timeval limit = clock_interval(seconds);

    /* Thousands of links may be opened in one turn of the loop, whose clock stands still. */
    event_base_update_cache_time(dial->dialer->base);
    dial->due = clock_seconds() + seconds;
    if (seconds > 0)
        evtimer_add(dial->deadline, &limit);
    else
        evtimer_del(dial->deadline);
}

void dial_queue(struct dial *dial, struct ticket *ticket, const char *lane, int width,
                dial_step *step)
{
    dial->next = step;
    if (gate_enter(&dial->dialer->gate, lane, width, ticket, dial->wake))
        step(dial);
    else
        evtimer_del(dial->deadline);
}

static void check_end(struct dial *dial)
{
    struct ending ending;

    if (carrier_ended(&dial->carrier, &ending) || clock_seconds() > dial->patience)
        dial->after_end(dial);
    else
        dial_later(dial, check_end, CHECK_SECONDS);
}

void dial_await_end(struct dial *dial, dial_step *step)
{
    dial->after_end = step;
    dial->patience = clock_seconds() + PATIENCE_SECONDS;
    dial_later(dial, check_end, 0);
}

static void on_wake(evutil_socket_t fd, short what, void *argument)
{
    struct dial *dial = argument;

    (void)fd, (void)what;
    if (dial->under_way && !evtimer_pending(dial->deadline, NULL))
        dial_allow(dial, dial->dialer->settings->connect_timeout);
    dial->next(dial);
}

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    struct dial *dial = argument;

    (void)fd, (void)what;
    if (clock_seconds() > dial->due + STOPPED_SECONDS)
        dial_allow(dial, dial->dialer->settings->connect_timeout);
    else
        attempt_timed_out(dial);
}

/* Gives up all that only bringing the link up needs. */
static void settle(struct dial *dial)
{
    struct dialer *dialer = dial->dialer;

    evtimer_del(dial->wake);
    evtimer_del(dial->deadline);
    attempt_clear(dial);
    approach_clear(dial);
    gate_leave(&dialer->gate, &dial->seat);
    if (dial->under_way && --dialer->under_way == 0) {
        drop_setup(dialer);
        image_close(&dialer->image);
    }
    dial->under_way = false;
}

void dial_switch(struct dial *dial, enum route route, const char *why)
{
    free(dial->reason);
    dial->reason = xstrdup(why);
    dial->route = route;
}

void dial_succeed(struct dial *dial, struct bytes rest)
{
    int stream = dial->carrier.stream;

    dial->is_up = true;
    dial->carrier.stream = -1;
    settle(dial);
    dial->handler->up(dial->owner, stream, rest);
}

static void report_failure(struct dial *dial)
{
    struct error why; /* the handler may free the dial, and then still read this */

    error_set(&why, "%s", dial->failure);
    if (dial->detour)
        error_set(&why, "%s (ssh was tried because %s)", why.text, dial->detour);
    dial->handler->ended(dial->owner, why.text);
}

void dial_fail(struct dial *dial, const char *why)
{
    dial->failure = xstrdup(why);
    settle(dial);
    dial_later(dial, report_failure, 0);
}

struct dial *dial_start(struct dialer *dialer, const struct link_target *target,
                        const struct dial_handler *handler, void *owner)
{
    const struct link_settings *settings = dialer->settings;
    struct dial *dial = xmalloc(sizeof *dial);
    const char *reason;

    *dial = (struct dial){
        .dialer = dialer,
        .handler = handler,
        .owner = owner,
        .target = {xstrdup(target->name), xstrdup(target->user), target->port},
        .route = route_choose(settings, target, &reason),
        .under_way = true,
        .wake = must_have(evtimer_new(dialer->base, on_wake, dial)),
        .deadline = must_have(evtimer_new(dialer->base, on_deadline, dial)),
        .carrier = NO_CARRIER,
    };
    dial->reason = xstrdup(reason);
    dialer->under_way++;
    refresh_setup(dialer);
    dial_allow(dial, settings->connect_timeout);
    if (settings->most_connecting > 0)
        dial_queue(dial, &dial->seat, "seats", settings->most_connecting, approach_start);
    else
        approach_start(dial);
    return dial;
}

static void report_loss(struct dial *dial)
{
    struct ending ending;
    struct error why;

    carrier_ended(&dial->carrier, &ending);
    explain_loss(dial->route, &ending, dial->failure, &why);
    dial->handler->ended(dial->owner, why.text);
}

void dial_lost(struct dial *dial, const char *why)
{
    dial->failure = xstrdup(why);
    dial_await_end(dial, report_loss);
}

const char *dial_kind(const struct dial *dial)
{
    return route_name(dial->route);
}

const char *dial_reason(const struct dial *dial)
{
    return dial->reason;
}

void dial_free(struct dial *dial)
{
    /* The node's sshd tells the daemon when ssh has gone, so ssh need not be waited for; but it
     * may be the master of a connection that others use. */
    bool hurry = dial->route == ROUTE_SSH && dial->access && !dial->access->shares_connection;

    settle(dial);
    carrier_release(&dial->carrier, hurry ? FAREWELL_TERMINATE_ALL : FAREWELL_WAIT);
    access_release(dial->access);
    event_free(dial->wake);
    event_free(dial->deadline);
    free((char *)dial->target.name);
    free((char *)dial->target.user);
    free(dial->reason);
    free(dial->detour);
    free(dial->failure);
    free(dial);
}
