#include "transport/connect/prepare.h"

#include <errno.h>
#include <stdlib.h>

#include "transport/ssh/client/advice.h"
#include "util/alloc.h"
#include "util/os/events.h"

enum {
    QUERY_QUEUES = 8,
    LONGEST_QUERY = 16 << 20,
    LOGINS_PER_SSHD = 8, /* by default it starts to drop connections at ten */
    MOST_CLIENTS = 64, /* a login can take ssh 0.3 s of CPU; thousands at once would all time out */
    MOST_LOOKUPS = 64, /* each of these two takes a thread */
    MOST_LOGINS = 256,
};

static void end_query(struct prepare *prepare)
{
    if (prepare->readable == NULL)
        return;
    event_free(prepare->readable);
    evbuffer_free(prepare->printed);
    prepare->readable = NULL;
    backend_release(&prepare->query, RELEASE_TERMINATE);
}

static void end_reading(struct prepare *prepare)
{
    setup_reader_stop(&prepare->reader);
    limiter_leave(&prepare->connector->limiter, &prepare->files);
    free(prepare->answer);
    prepare->answer = NULL;
}

void prepare_stop(struct prepare *prepare)
{
    end_query(prepare);
    end_reading(prepare);
    worker_free(prepare->resolver);
    prepare->resolver = NULL;
    limiter_leave(&prepare->connector->limiter, &prepare->server);
    limiter_leave(&prepare->connector->limiter, &prepare->client);
}

static void await_client(void *argument)
{
    struct prepare *prepare = argument;
    struct step ready = {prepare->handler->ready, prepare->owner};

    if (prepare->route == ROUTE_SSH)
        steps_queue(prepare->steps, &prepare->client, "clients", MOST_CLIENTS, ready);
    else
        steps_queue(prepare->steps, &prepare->client, "logins", MOST_LOGINS, ready);
}

static void await_server(void *argument)
{
    struct prepare *prepare = argument;
    const struct ssh_access *access = prepare->access;
    char *queue;

    worker_free(prepare->resolver); /* or its thread would idle through the whole login */
    prepare->resolver = NULL;
    limiter_leave(&prepare->connector->limiter, &prepare->client);
    if (prepare->route == ROUTE_LIBSSH2 && prepare->addresses.count == 0) {
        struct ending ending;

        if (prepare->addresses.lacks_descriptors)
            advise_no_descriptors(&ending);
        else
            advise_unresolved(access->hostname, prepare->addresses.problem, &ending);
        prepare->handler->failed(prepare->owner, &ending);
        return;
    }
    if (access->has_proxy) /* where a command leads is not known, so all share a queue */
        queue = xasprintf("proxy %s", access->jump ? access->jump : "");
    else if (prepare->addresses.count)
        queue = address_text(&prepare->addresses.items[0]);
    else
        queue = xasprintf("%s %d", access->hostname, access->port);
    steps_queue(prepare->steps, &prepare->server, queue, LOGINS_PER_SSHD,
                (struct step){await_client, prepare});
    free(queue);
}

static void look_up(void *argument)
{
    struct prepare *prepare = argument;
    struct ending ending = {.outcome = OUTCOME_FAILED};
    struct event *done = steps_when_activated(prepare->steps, (struct step){await_server, prepare});

    prepare->resolver = resolver_start(prepare->access, &prepare->addresses, done, &ending.why);
    if (prepare->resolver == NULL)
        prepare->handler->failed(prepare->owner, &ending);
}

static void find_address(struct prepare *prepare)
{
    struct ending ending = {0};

    if (prepare->route == ROUTE_LIBSSH2 && prepare->access->needs_openssh) {
        ending_set(&ending, OUTCOME_UNABLE, "%s", prepare->access->needs_openssh);
        prepare->handler->failed(prepare->owner, &ending);
    } else if (prepare->access->has_proxy || prepare->addresses.count) {
        await_server(prepare);
    } else {
        steps_queue(prepare->steps, &prepare->client, "lookups", MOST_LOOKUPS,
                    (struct step){look_up, prepare});
    }
}

static void find_access(void *argument);

static void finish_query(void *argument)
{
    struct prepare *prepare = argument;
    struct ending ending;
    bool failed = !backend_ended(&prepare->query, &ending) || ending.status || ending.signal[0];

    evbuffer_add(prepare->printed, "", 1);
    const char *text = must_have(evbuffer_pullup(prepare->printed, -1));
    if (prepare->route == ROUTE_SLURM) {
        /* If scontrol fails, srun may still work, or else will say why not. */
        slurm_job_learn(&prepare->connector->slurm, slurm_job_id(), failed ? "" : text);
        prepare_start(prepare, prepare->route);
    } else if (failed) {
        ending_set(&ending, OUTCOME_FAILED, "ssh cannot give its settings (ssh -G %s): %s",
                   prepare->target->name, ending.why.text);
        prepare->handler->failed(prepare->owner, &ending);
    } else {
        prepare->answer = xstrdup(text);
        end_query(prepare);
        find_access(prepare);
    }
}

static void on_printed(evutil_socket_t fd, short what, void *argument)
{
    struct prepare *prepare = argument;
    int got = evbuffer_read(prepare->printed, fd, -1);

    (void)what;
    if ((got > 0 && evbuffer_get_length(prepare->printed) < LONGEST_QUERY) ||
        (got < 0 && errno == EAGAIN))
        return;
    event_del(prepare->readable);
    steps_await_exit(prepare->steps, &prepare->query, (struct step){finish_query, prepare});
}

static void run_query(struct prepare *prepare, struct child_command command)
{
    struct connector *connector = prepare->connector;
    struct ending ending = {.outcome = OUTCOME_FAILED};

    if (backend_spawn(&prepare->query, connector->reaper, command, &ending.why) < 0) {
        prepare->handler->failed(prepare->owner, &ending);
        return;
    }
    prepare->printed = must_have(evbuffer_new());
    prepare->readable = watch_readable(connector->base, prepare->query.stream, on_printed, prepare);
}

static void ask_slurm(void *argument)
{
    struct prepare *prepare = argument;

    if (prepare->connector->slurm.was_asked)
        prepare_start(prepare, prepare->route);
    else
        run_query(prepare, command_for_scontrol());
}

/* Hosts with the same ssh settings share a queue that admits one, so `ssh -G` runs once. */
static void finish_reading(void *argument)
{
    struct prepare *prepare = argument;
    char queue[32];

    end_reading(prepare);
    snprintf(queue, sizeof queue, "query %d", (int)(prepare->reader.group % QUERY_QUEUES));
    if (prepare->access)
        prepare_start(prepare, prepare->route);
    else if (prepare->server.admitted)
        run_query(prepare, command_for_query(prepare->connector->settings, prepare->target));
    else
        steps_queue(prepare->steps, &prepare->server, queue, 1,
                    (struct step){find_access, prepare});
}

static void read_files(void *argument)
{
    struct prepare *prepare = argument;
    struct connector *connector = prepare->connector;
    struct event *finished =
        steps_when_activated(prepare->steps, (struct step){finish_reading, prepare});
    struct ending ending = {.outcome = OUTCOME_FAILED};

    if (connector->setup) /* another host may have read all that this one needs */
        prepare->access = setup_access(connector->setup, prepare->target, false);
    if (prepare->access)
        prepare_start(prepare, prepare->route);
    else if (setup_reader_start(&prepare->reader, connector, prepare->target, prepare->answer,
                                &prepare->access, finished, &ending.why) < 0)
        prepare->handler->failed(prepare->owner, &ending);
}

static void find_access(void *argument)
{
    struct prepare *prepare = argument;

    steps_queue(prepare->steps, &prepare->files, "files", 1, (struct step){read_files, prepare});
}

void prepare_start(struct prepare *prepare, enum route route)
{
    prepare_stop(prepare);
    prepare->route = route;
    if (route == ROUTE_SLURM && slurm_job_id() && !prepare->connector->slurm.was_asked) {
        steps_queue(prepare->steps, &prepare->server, "scontrol", 1,
                    (struct step){ask_slurm, prepare});
        return;
    }
    if (route != ROUTE_SSH && route != ROUTE_LIBSSH2) {
        prepare->handler->ready(prepare->owner);
        return;
    }

    if (prepare->access)
        find_address(prepare);
    else
        find_access(prepare);
}
