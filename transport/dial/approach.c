/* The steps before an ssh attempt: the host's settings, its address, and a turn at its sshd. */
#include <errno.h>
#include <event2/buffer.h>
#include <stdlib.h>
#include <string.h>

#include "transport/dial/state.h"
#include "transport/ssh/advice.h"
#include "util/alloc.h"

enum {
    QUERY_LANES = 8,
    LONGEST_QUERY = 1 << 20,
    LOGINS_PER_SSHD = 8, /* by default it starts to drop connections at ten */
    MOST_CLIENTS = 64, /* a login can take ssh 0.3 s of CPU; thousands at once would all time out */
};

static struct ssh_setup *shared_setup(struct dialer *dialer)
{
    if (dialer->setup == NULL) {
        struct strv options = {0};

        route_user_options(dialer->settings, &options);
        dialer->setup = setup_create(&options);
        strv_clear(&options);
    }
    return dialer->setup;
}

static void end_query(struct dial *dial)
{
    if (dial->query == NULL)
        return;
    event_free(dial->query);
    evbuffer_free(dial->printed);
    dial->query = NULL;
    carrier_release(&dial->carrier, FAREWELL_TERMINATE_ALL);
}

void approach_logged_in(struct dial *dial)
{
    gate_leave(&dial->dialer->gate, &dial->turn);
    gate_leave(&dial->dialer->gate, &dial->client);
}

void approach_clear(struct dial *dial)
{
    end_query(dial);
    lookup_free(dial->lookup);
    dial->lookup = NULL;
    approach_logged_in(dial);
}

static void await_client(struct dial *dial)
{
    dial_queue(dial, &dial->client, "clients", MOST_CLIENTS, attempt_start);
}

static void await_turn(struct dial *dial)
{
    const struct ssh_access *access = dial->access;
    char *lane;

    if (dial->route == ROUTE_LIBSSH2 && dial->addresses.count == 0) {
        struct ending ending;

        if (dial->addresses.lacks_descriptors)
            advise_no_descriptors(&ending);
        else
            advise_unresolved(access->hostname, dial->addresses.problem, &ending);
        attempt_failed(dial, &ending);
        return;
    }
    if (access->has_proxy) /* where a command leads is not known, so all share a lane */
        lane = xasprintf("proxy %s", access->jump ? access->jump : "");
    else if (dial->addresses.count)
        lane = address_text(&dial->addresses.items[0]);
    else
        lane = xasprintf("%s %d", access->hostname, access->port);
    dial_queue(dial, &dial->turn, lane, LOGINS_PER_SSHD,
               dial->route == ROUTE_SSH ? await_client : attempt_start);
    free(lane);
}

static void find_address(struct dial *dial)
{
    if (dial->route == ROUTE_LIBSSH2 && dial->access->obstacle) {
        struct ending ending = {.outcome = OUTCOME_UNABLE};

        error_set(&ending.why, "%s", dial->access->obstacle);
        attempt_failed(dial, &ending);
    } else if (dial->access->has_proxy || dial->addresses.count) {
        await_turn(dial);
    } else {
        struct error err;

        dial->next = await_turn;
        dial->lookup = lookup_start(dial->access, &dial->addresses, dial->wake, &err);
        if (dial->lookup == NULL)
            dial_fail(dial, err.text);
    }
}

static void finish_query(struct dial *dial)
{
    struct ending ending;

    if (!carrier_ended(&dial->carrier, &ending) || ending.status || ending.signal[0]) {
        error_set(&ending.why, "ssh cannot give its settings (ssh -G %s): %s", dial->target.name,
                  ending.why.text);
        dial_fail(dial, ending.why.text);
        return;
    }
    evbuffer_add(dial->printed, "", 1);
    setup_learn(shared_setup(dial->dialer), &dial->target,
                must_have(evbuffer_pullup(dial->printed, -1)));
    approach_start(dial);
}

static void on_printed(evutil_socket_t fd, short what, void *argument)
{
    struct dial *dial = argument;
    int got = evbuffer_read(dial->printed, fd, -1);

    (void)what;
    if ((got > 0 && evbuffer_get_length(dial->printed) < LONGEST_QUERY) ||
        (got < 0 && errno == EAGAIN))
        return;
    event_del(dial->query);
    dial_await_end(dial, finish_query);
}

static void start_query(struct dial *dial)
{
    struct dialer *dialer = dial->dialer;
    struct carrier *carrier = &dial->carrier;
    struct error err;

    if ((dial->access = setup_access(shared_setup(dialer), &dial->target))) { /* learnt meanwhile */
        approach_start(dial);
        return;
    }
    struct command command = command_for_query(dialer->settings, &dial->target);

    carrier->child = child_start(dialer->reaper, &command, &carrier->stream, &err);
    command_clear(&command);
    if (carrier->child == NULL) {
        dial_fail(dial, err.text);
        return;
    }
    dial->printed = must_have(evbuffer_new());
    dial->query =
        must_have(event_new(dialer->base, carrier->stream, EV_READ | EV_PERSIST, on_printed, dial));
    event_add(dial->query, NULL);
}

/* A group's hosts share a lane that is one wide, so the first asks for them all. */
static void queue_query(struct dial *dial)
{
    char *group = setup_group(shared_setup(dial->dialer), &dial->target);
    char *lane = xasprintf("query %d", (int)(hash_bytes(group, strlen(group)) % QUERY_LANES));

    dial_queue(dial, &dial->turn, lane, 1, start_query);
    free(lane);
    free(group);
}

void approach_start(struct dial *dial)
{
    approach_clear(dial);
    if (dial->route != ROUTE_SSH && dial->route != ROUTE_LIBSSH2) {
        attempt_start(dial);
        return;
    }
    if (dial->access == NULL)
        dial->access = setup_access(shared_setup(dial->dialer), &dial->target);
    if (dial->access)
        find_address(dial);
    else
        queue_query(dial);
}
