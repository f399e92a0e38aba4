#include "transport/ssh/client/session.h"

#include <stdlib.h>
#include <unistd.h>

#include "transport/ssh/client/pump.h"
#include "util/alloc.h"

/* All but `worker` is the thread's until it has ended. */
struct ssh_session {
    struct worker *worker;
    struct login login;
    int stream;
    struct ending ending;
};

static void perform(void *argument)
{
    struct ssh_session *session = argument;
    struct connection connection;

    connection_init(&connection, session->stream);
    LIBSSH2_CHANNEL *channel = log_in(&session->login, &connection, &session->ending);

    if (channel)
        pump_run(&connection, channel, &session->ending);
    shutdown(session->stream, SHUT_RDWR);
    connection_clear(&connection);
}

static void discard(void *argument)
{
    struct ssh_session *session = argument;

    close(session->stream);
    access_release(session->login.access);
    free(session->login.command);
    free(session);
}

struct ssh_session *session_start(struct event_base *base, struct login login, int *stream,
                                  struct error *err)
{
    static const struct worker_calls calls = {perform, NULL, discard};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        error_set(err, "cannot open a socket: %m; raise the limit on open files (ulimit -n)");
        return NULL;
    }
    struct ssh_session *session = xmalloc(sizeof *session);

    *session = (struct ssh_session){.login = login, .stream = ends[1]};
    access_hold(login.access);
    session->login.command = xstrdup(login.command);
    session->login.stage = "a connection to its ssh port";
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
    if (worker_is_busy(session->worker))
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
    bool is_ours = !worker_is_busy(session->worker);

    worker_free(session->worker);
    if (is_ours)
        discard(session);
}
