#include "transport/ssh/client/session.h"

#include <stdlib.h>
#include <unistd.h>

#include "transport/ssh/client/pump.h"
#include "util/alloc.h"

/* Bulk data is encrypted on a thread, but for a few bytes waking a thread costs more than it saves.
 * So the pump starts on the loop, moves to a thread after a large step, and returns after
 * SMALL_STEPS small ones in a row. */
enum {
    SMALL_STEPS = 16,
    SMALL_BYTES = 4 << 10,
    LARGE_BYTES = 16 << 10,
    MOST_PUMP_THREADS = 64
};

enum session_watch {
    SOCKET_IN,
    SOCKET_OUT,
    STREAM_IN,
    STREAM_OUT,
    WATCH_COUNT
};

/* While `worker` is set, only its thread may touch the members from `login` on. */
struct ssh_session {
    struct event_base *base;
    struct worker *worker;
    int *pump_threads;
    bool has_pump_thread;
    struct event *watches[WATCH_COUNT];
    struct login login;
    int stream;
    struct ending ending;
    struct connection connection;
    struct pump *pump; /* NULL before the login, and after the end */
};

static void end_connection(struct ssh_session *session)
{
    if (session->pump)
        pump_free(session->pump);
    session->pump = NULL;
    shutdown(session->stream, SHUT_RDWR);
    connection_clear(&session->connection);
}

/* Returns whether the pump is to go on, on the loop. */
static bool pump_on_thread(struct ssh_session *session)
{
    for (int small = 0, open = true; small < SMALL_STEPS;) {
        struct pump_progress step = pump_step(session->pump);

        if (step.is_over || !open)
            return false;
        small = step.bytes < SMALL_BYTES ? small + 1 : 0;
        open = connection_wait(&session->connection, step.socket_events, step.stream_events);
    }
    return true;
}

static void perform(void *argument)
{
    struct ssh_session *session = argument;

    if (session->pump) {
        if (!pump_on_thread(session))
            end_connection(session);
        return;
    }
    connection_init(&session->connection, session->stream);
    LIBSSH2_CHANNEL *channel = log_in(&session->login, &session->connection, &session->ending);

    if (channel)
        session->pump = pump_create(&session->connection, channel, &session->ending);
    else
        end_connection(session);
}

static void watch(struct ssh_session *session, short socket_events, short stream_events)
{
    bool wanted[WATCH_COUNT] = {socket_events & POLLIN, socket_events & POLLOUT,
                                stream_events & POLLIN, stream_events & POLLOUT};

    for (int i = 0; i < WATCH_COUNT; i++)
        wanted[i] ? event_add(session->watches[i], NULL) : event_del(session->watches[i]);
}

static void take_over(void *owner, void *task);
static void discard(void *argument);

static const struct worker_calls calls = {perform, take_over, discard};

static bool move_to_thread(struct ssh_session *session)
{
    struct error ignored; /* the loop can do it too */

    if (*session->pump_threads == MOST_PUMP_THREADS)
        return false;
    watch(session, 0, 0);
    session->worker = worker_try(session->base, &calls, NULL, session, &ignored);
    session->has_pump_thread = session->worker != NULL;
    *session->pump_threads += session->has_pump_thread;
    return session->has_pump_thread;
}

/* If the thread is still busy, it frees the session when it is done. */
static void end_thread(struct ssh_session *session)
{
    struct worker *worker = session->worker;

    *session->pump_threads -= session->has_pump_thread;
    session->has_pump_thread = false;
    session->worker = NULL;
    worker_free(worker);
}

static void pump_on_loop(evutil_socket_t fd, short what, void *argument)
{
    struct ssh_session *session = argument;

    if (fd == session->connection.socket)
        connection_take_events(&session->connection, what & EV_WRITE ? POLLOUT : POLLIN);
    struct pump_progress step = pump_step(session->pump);

    if (step.is_over) {
        watch(session, 0, 0);
        end_connection(session);
        return;
    }
    if (step.bytes < LARGE_BYTES || !move_to_thread(session))
        watch(session, connection_events(&session->connection, step.socket_events),
              step.stream_events);
}

static void take_over(void *owner, void *task)
{
    struct ssh_session *session = task;

    (void)owner;
    end_thread(session);
    if (session->pump == NULL)
        return;
    for (int i = 0; i < WATCH_COUNT && session->watches[i] == NULL; i++)
        session->watches[i] = must_have(
            event_new(session->base, i < STREAM_IN ? session->connection.socket : session->stream,
                      (i == SOCKET_IN || i == STREAM_IN ? EV_READ : EV_WRITE) | EV_PERSIST,
                      pump_on_loop, session));
    pump_on_loop(-1, 0, session);
}

static void discard(void *argument)
{
    CLEANUP_FREE struct ssh_session *session = argument;

    if (session->pump)
        end_connection(session);
    close(session->stream);
    access_release(session->login.access);
    free(session->login.command);
}

struct ssh_session *session_start(struct event_base *base, int *pump_threads, struct login login,
                                  int *stream, struct error *err)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        error_set(err, "cannot open a socket: %m; raise the limit on open files (ulimit -n)");
        return NULL;
    }
    struct ssh_session *session = xmalloc(sizeof *session);

    *session = (struct ssh_session){
        .base = base, .pump_threads = pump_threads, .login = login, .stream = ends[1]};
    access_hold(login.access);
    session->login.command = xstrdup(login.command);
    session->login.stage = "your ssh keys to be read here";
    struct worker *worker = worker_start(base, &calls, NULL, session, err);

    if (worker == NULL) {
        close(ends[0]);
        return NULL;
    }
    session->worker = worker;
    *stream = ends[0];
    return session;
}

bool session_ended(const struct ssh_session *session, struct ending *ending)
{
    if (session->worker || session->pump)
        return false;
    *ending = session->ending;
    return true;
}

const char *session_stage(const struct ssh_session *session)
{
    return session->login.stage;
}

void session_free(struct ssh_session *session)
{
    if (session == NULL)
        return;
    bool is_ours = session->worker == NULL;

    for (int i = 0; i < WATCH_COUNT && session->watches[i]; i++)
        event_free(session->watches[i]);
    end_thread(session);
    if (is_ours)
        discard(session);
}
