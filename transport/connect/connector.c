#include "transport/connect/connector.h"

#include <stdlib.h>

#include "transport/connect/child.h"
#include "transport/ssh/config/setup.h"
#include "util/alloc.h"
#include "util/os/events.h"

static void on_turn_over(evutil_socket_t fd, short what, void *argument)
{
    (void)fd, (void)what, (void)argument;
}

struct connector *connector_create(struct event_base *base, const struct link_settings *settings)
{
    struct connector connector = {base, settings, .reaper = reaper_create(base)};

    connector.same_turn = timer_new(base, on_turn_over, NULL);
    return xmemdup(&connector, sizeof connector);
}

void connector_free(struct connector *connector)
{
    if (connector == NULL)
        return;
    while (connector->closing)
        event_base_loop(connector->base, EVLOOP_ONCE);
    reaper_free(connector->reaper);
    event_free(connector->same_turn);
    free(connector);
}

static void drop_setup(struct connector *connector)
{
    setup_free(connector->setup);
    connector->setup = NULL;
    connector->setups_dropped++;
}

/* Links that start together share one reading of the user's ssh files. A later one must see a key
 * revoked since, even if links to dead hosts have been connecting all the time. */
void connector_begin(struct connector *connector)
{
    connector->connecting++;
    if (evtimer_pending(connector->same_turn, NULL))
        return;
    drop_setup(connector);
    event_active(connector->same_turn, EV_TIMEOUT, 0);
}

void connector_end(struct connector *connector)
{
    if (--connector->connecting > 0)
        return;
    drop_setup(connector);
    images_close(&connector->images);
    slurm_job_clear(&connector->slurm);
}

struct setup_loan connector_lend_setup(struct connector *connector)
{
    struct setup_loan loan = {connector->setup, connector->setups_dropped};

    connector->setup = NULL;
    return loan;
}

void connector_return_setup(struct connector *connector, struct setup_loan loan)
{
    if (loan.setups_dropped == connector->setups_dropped)
        connector->setup = loan.setup;
    else
        setup_free(loan.setup);
}
