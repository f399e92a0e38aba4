#include "hnp/server/standing.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "hnp/server/server.h"
#include "util/alloc.h"
#include "util/os/old_glibc.h"
#include "util/path.h"
#include "util/status.h"

enum {
    CLIENT_FD = 3,
    LISTENER_FD,
    LOG_FD,
    FIRST_FREE_FD
};

/* Closes all that the caller had open, so that no reader of its pipes waits for this process. */
static int detach(int client, int listener, int log, const char *log_path)
{
    int kept[] = {client, listener, log}, null = open("/dev/null", O_RDWR);

    for (int i = 0; i < COUNT_OF(kept); i++)
        kept[i] = fcntl(kept[i], F_DUPFD, FIRST_FREE_FD);
    if (setsid() < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0)
        return -1;
    for (int i = 0; i < COUNT_OF(kept); i++)
        if (dup3(kept[i], CLIENT_FD + i, O_CLOEXEC) < 0)
            return -1;
    closefrom(FIRST_FREE_FD);
    /* Reopened, since child processes inherit stderr and must not keep the log's lock held. */
    return freopen(log_path, "a", stderr) && setvbuf(stderr, NULL, _IOLBF, 0) == 0 ? 0 : -1;
}

static void on_signal(evutil_socket_t signal, short what, void *server)
{
    (void)signal, (void)what;
    server_stop(server);
}

static void serve(const struct options *options, const struct cluster_dir *home)
{
    static const int fatal[] = {SIGTERM, SIGINT, SIGHUP};
    struct event_base *base = must_have(event_base_new());
    struct server *server = server_create(base, options, home->log_path);
    struct event *signals[COUNT_OF(fatal)];
    int lock = path_lock_folder(home->folder);

    for (int i = 0; i < COUNT_OF(fatal); i++) {
        signals[i] = must_have(evsignal_new(base, fatal[i], on_signal, server));
        event_add(signals[i], NULL);
    }
    server_adopt(server, wire_open(base, CLIENT_FD, CLIENT_FD, NULL, NULL), options);
    server_listen(server, LISTENER_FD);
    server_run(server);
    cluster_dir_remove(home);
    if (lock >= 0)
        close(lock);
    server_free(server);
    for (int i = 0; i < COUNT_OF(fatal); i++)
        event_free(signals[i]);
    event_base_free(base);
}

int standing_start(const struct options *options, const struct cluster_dir *home, struct error *err)
{
    int log, listener, ends[2] = {-1, -1};

    if (cluster_dir_lock(home, &log, &listener, err) < 0)
        return -1;
    pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (pid == 0) {
        if (detach(ends[1], listener, log, home->log_path) < 0)
            _exit(STATUS_HOST_LOST);
        serve(options, home);
        exit(0);
    }
    if (pid < 0) {
        error_set(err, "cannot start the cluster's process: %m");
        cluster_dir_remove(home);
        close(ends[0]);
    }
    close(ends[1]);
    close(listener);
    close(log);
    return pid < 0 ? -1 : ends[0];
}
