#include "transport/ssh/client/session.h"

#include <stdlib.h>
#include <unistd.h>

#include "transport/ssh/client/login.h"
#include "transport/ssh/client/pump.h"
#include "util/alloc.h"
#include "util/os/worker.h"

struct session_task {
    struct login login;
    int stream;
    struct ending ending;
};

struct ssh_session {
    struct worker *worker;
    struct session_task *task; /* the thread's until it has ended */
};

static void perform(void *argument)
{
    struct session_task *task = argument;
    struct connection connection;

    connection_init(&connection, task->stream);
    LIBSSH2_CHANNEL *channel = log_in(&task->login, &connection, &task->ending);

    if (channel)
        pump_run(&connection, channel, &task->ending);
    shutdown(task->stream, SHUT_RDWR);
    connection_clear(&connection);
}

static void discard(void *argument)
{
    struct session_task *task = argument;

    close(task->stream);
    access_release(task->login.access);
    free(task->login.command);
    free(task);
}

static void on_done(void *owner, void *argument)
{
    (void)owner, (void)argument;
}

struct ssh_session *session_start(struct event_base *base, const struct session_request *request,
                                  int *stream, struct error *err)
{
    static const struct worker_calls calls = {perform, on_done, discard};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        error_set(err, "cannot open a socket: %m; raise the limit on open files (ulimit -n)");
        return NULL;
    }
    struct ssh_session *session = xmalloc(sizeof *session);
    struct session_task task = {
        .login = {access_hold(request->access), *request->addresses, request->connect_timeout,
                  xstrdup(request->command), "a connection to its ssh port"},
        .stream = ends[1],
    };

    *session = (struct ssh_session){.task = xmemdup(&task, sizeof task)};
    session->worker = worker_start(base, &calls, session, session->task, err);
    if (session->worker == NULL) {
        close(ends[0]);
        free(session);
        return NULL;
    }
    *stream = ends[0];
    return session;
}

bool session_ended(const struct ssh_session *session, struct ending *ending)
{
    if (worker_is_busy(session->worker))
        return false;
    *ending = session->task->ending;
    return true;
}

const char *session_stage(const struct ssh_session *session)
{
    return session->task->login.stage;
}

void session_free(struct ssh_session *session)
{
    if (session == NULL)
        return;
    if (!worker_is_busy(session->worker))
        discard(session->task);
    worker_free(session->worker);
    free(session);
}
