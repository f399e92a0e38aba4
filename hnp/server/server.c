#include "hnp/server/server.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "hnp/server/mpir.h"
#include "hnp/server/session.h"
#include "hnp/server/tasks.h"
#include "ship/mirror/sftp.h"
#include "transport/local/socket.h"
#include "transport/protocol/splice.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"
#include "util/os/machine.h"

struct server {
    struct event_base *base;
    struct connector *connector;
    struct tasks *tasks;
    struct sessions sessions;
    struct event *advance, *timer; /* both advance the HNP: when it asks, and at its deadline */
    struct event *status_listener, *submit_listener;
    struct event *reopen; /* the listeners, after descriptors ran out */
    char hostname[HOST_NAME_MAX + 1];
    char *machine;
};

static double now(void *server)
{
    (void)server;
    return clock_seconds();
}

static void wake(void *server)
{
    event_active(((struct server *)server)->advance, EV_TIMEOUT, 0);
}

static void log_line(void *server, const char *line)
{
    char stamp[32];
    struct tm parts;

    (void)server;
    strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    fprintf(stderr, "%s %s\n", stamp, line);
}

static struct link *open_link(void *server, const struct link_target *target,
                              const struct link_handler *handler, void *owner)
{
    return link_open(((struct server *)server)->connector, target, handler, owner);
}

static int start_task(void *server, struct task *task, struct error *err)
{
    return tasks_start(((struct server *)server)->tasks, task, err);
}

static int serve_directory(void *server, struct peer *peer, const char *directory,
                           const char *rules, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, "cannot serve its mount: %m; raise ulimit -n");
    sftp_start(directory, rules, ends[1], -1);
    close(ends[1]);
    splice_start(((struct server *)server)->base, ends[0], peer, mount_terms());
    return 0;
}

static void on_advance(evutil_socket_t fd, short what, void *argument)
{
    struct server *server = argument;
    double deadline = hnp_advance(server->sessions.hnp);

    (void)fd, (void)what;
    mpir_update(server->sessions.hnp);
    if (isfinite(deadline))
        timer_start(server->timer, deadline - clock_seconds());
}

static void set_listening(struct server *server, bool open)
{
    struct event *listeners[] = {server->status_listener, server->submit_listener};

    for (int i = 0; i < COUNT_OF(listeners); i++)
        if (listeners[i])
            open ? event_add(listeners[i], NULL) : event_del(listeners[i]);
}

static void on_reopen(evutil_socket_t fd, short what, void *server)
{
    (void)fd, (void)what;
    set_listening(server, true);
}

static void on_connection(evutil_socket_t listener, short what, void *argument)
{
    struct server *server = argument;
    int fd = socket_accept(listener);

    (void)what;
    if (fd >= 0) {
        session_open(&server->sessions, wire_open(server->base, fd, fd, NULL, NULL),
                     server->submit_listener && listener == event_get_fd(server->submit_listener));
    } else if (errno == EMFILE || errno == ENFILE) {
        /* The caller stays in the backlog, which would otherwise wake us without end. */
        set_listening(server, false);
        evtimer_add(server->reopen, &(struct timeval){.tv_usec = 200000});
    }
}

static struct event *listen_on(struct server *server, int fd)
{
    struct event *listener =
        must_have(event_new(server->base, fd, EV_READ | EV_PERSIST, on_connection, server));

    event_add(listener, NULL);
    return listener;
}

static void close_listener(struct event *listener)
{
    if (listener == NULL)
        return;
    int fd = event_get_fd(listener);
    event_free(listener);
    close(fd);
}

struct server *server_create(struct event_base *base, const struct options *options,
                             const char *log_path)
{
    struct server *server = xcalloc(1, sizeof *server);
    struct hnp_io io = {
        .owner = server,
        .now = now,
        .wake = wake,
        .log = log_line,
        .serve_directory = serve_directory,

        .open = open_link,
        .send = link_send,
        .answer = link_answer,
        .close = link_close,
        .reconnect = link_reconnect,
        .last_heard = link_last_heard,
        .kind = link_kind,
        .reason = link_reason,
        .take_slurm_error = link_take_slurm_error,
        .is_here = link_target_is_here,
        .tell = session_tell,
        .finish = session_finish,
        .start_task = start_task,
    };
    struct hnp_settings settings = {
        .hostname = server->hostname,
        .cluster = log_path ? options->cluster : NULL,
        .log_path = log_path,
        .allocation = &options->run.request.allocation,
        .addable_hosts = options->run.addable_hosts,
        .links = &options->links,
        .pid = getpid(),
        .link_timeout =
            /* A debugger may stop this process for a long time. */
        mpir_is_debugged() ? 0 : options->link_timeout,
        .is_debugged = mpir_is_debugged() && log_path == NULL,
        .reconnect = options->links.reconnect,
        .hosts_are_pretend = options->links.launcher == LAUNCHER_LOCAL,
    };
    int status_socket = socket_listen_for_status();
    CLEANUP_FREE char *stack = machine_identify_stack();

    gethostname(server->hostname, sizeof server->hostname - 1);
    settings.machine = server->machine = machine_identify(stack, server->hostname);
    server->base = base;
    server->connector = connector_create(base, &options->links);
    server->advance = timer_new(base, on_advance, server);
    server->timer = timer_new(base, on_advance, server);
    server->reopen = timer_new(base, on_reopen, server);
    sessions_init(&server->sessions, hnp_create(&io, &settings));
    server->tasks = tasks_create(base, &server->sessions.hnp->context);
    /* A run is worth more than its status, so it goes on without the socket. */
    if (status_socket >= 0)
        server->status_listener = listen_on(server, status_socket);
    return server;
}

void server_adopt(struct server *server, struct wire *wire, const struct options *options)
{
    session_begin(session_open(&server->sessions, wire, true), options);
}

void server_listen(struct server *server, int fd)
{
    server->submit_listener = listen_on(server, fd);
}

void server_stop(struct server *server)
{
    hnp_stop(server->sessions.hnp);
}

void server_run(struct server *server)
{
    while (!hnp_is_done(server->sessions.hnp))
        event_base_loop(server->base, EVLOOP_ONCE);
}

void server_free(struct server *server)
{
    close_listener(server->status_listener);
    close_listener(server->submit_listener);
    mpir_clear();
    hnp_free(server->sessions.hnp);
    tasks_free(server->tasks);
    event_free(server->advance);
    event_free(server->timer);
    event_free(server->reopen);
    sessions_ignore_requests(&server->sessions);
    connector_free(server->connector);
    sessions_close(&server->sessions);
    free(server->machine);
    free(server);
}
