#include "transport/ssh/session.h"

#include <stdlib.h>
#include <unistd.h>

#include "transport/ssh/login.h"
#include "transport/ssh/pump.h"
#include "util/alloc.h"
#include "util/os/worker.h"

struct visit {
    struct login login;
    int stream;
    struct ending ending;
};

struct session {
    struct worker *worker;
    struct visit *visit; /* the thread's until it has ended */
    bool ended;
};

static void perform(void *task)
{
    struct visit *visit = task;
    struct connection connection;

    connection_init(&connection, visit->stream);
    LIBSSH2_CHANNEL *channel = log_in(&visit->login, &connection, &visit->ending);

    if (channel)
        pump_run(&connection, channel, &visit->ending);
    shutdown(visit->stream, SHUT_RDWR);
    connection_clear(&connection);
}

static void discard(void *task)
{
    struct visit *visit = task;

    close(visit->stream);
    access_release(visit->login.access);
    free(visit->login.command);
    free(visit);
}

static void on_done(void *owner, void *task)
{
    struct session *session = owner;

    (void)task;
    session->ended = true;
}

struct session *session_start(struct event_base *base, const struct session_request *request,
                              int *stream, struct error *err)
{
    static const struct worker_calls calls = {perform, on_done, discard};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        error_set(err, "cannot open a socket: %m; raise the limit on open files (ulimit -n)");
        return NULL;
    }
    struct session *session = xmalloc(sizeof *session);
    struct visit visit = {
        .login = {access_hold(request->access), *request->addresses, request->connect_timeout,
                  xstrdup(request->command), "a connection to its ssh port"},
        .stream = ends[1],
    };

    *session = (struct session){.visit = xmemdup(&visit, sizeof visit)};
    session->worker = worker_start(base, &calls, session, session->visit, err);
    if (session->worker == NULL) {
        close(ends[0]);
        free(session);
        return NULL;
    }
    *stream = ends[0];
    return session;
}

bool session_ended(const struct session *session, struct ending *ending)
{
    if (session->ended)
        *ending = session->visit->ending;
    return session->ended;
}

const char *session_stage(const struct session *session)
{
    return session->visit->login.stage;
}

void session_free(struct session *session)
{
    if (session == NULL)
        return;
    worker_free(session->worker);
    if (session->ended)
        discard(session->visit);
    free(session);
}
