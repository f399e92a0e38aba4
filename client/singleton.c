#include "client/singleton.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/libraries.h"
#include "util/os/loopback.h"

static char *value_after(char **argv, const char *option)
{
    for (; *argv; argv++)
        if (strcmp(*argv, option) == 0)
            return argv[1];
    return NULL;
}

bool singleton_is_caller(int argc, char **argv)
{
    return argc > 2 &&
           (strcmp(argv[1], "-pmi_args") == 0 ||
            (strcmp(basename(argv[0]), "prte") == 0 && value_after(argv, "--singleton")));
}

/* Writes the PMIx address that the stand-in sends to the program's `report` pipe. Exits when the
 * program closes `keepalive`, which disconnects the stand-in. */
static _Noreturn void hold_pipes(pid_t parent, int listener, int report, int keepalive)
{
    char address[1024];
    int fd = -1;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(0);
    while (fd < 0 && poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1) > 0)
        fd = loopback_accept(listener, NULL, NULL);
    ssize_t size = read(fd, address, sizeof address);
    if (size > 0 && write(report, address, (size_t)size) == size && close(report) == 0)
        poll(&(struct pollfd){keepalive, POLLIN, 0}, 1, -1);
    _exit(0);
}

/* The stand-in cannot inherit Open MPI's two pipes, so a forked child holds them. Returns the
 * loopback port on which that child listens for the stand-in. */
static int start_holder(char **argv, struct error *err)
{
    const char *report_text = value_after(argv, "--report-uri"),
               *keepalive_text = value_after(argv, "--keepalive");
    int report, keepalive, port;
    if (!report_text || !parse_int(report_text, 0, INT_MAX, &report) || !keepalive_text ||
        !parse_int(keepalive_text, 0, INT_MAX, &keepalive))
        return fail(err, "--singleton needs --report-uri and --keepalive, each with a descriptor");
    int listener = loopback_listen(&port);
    pid_t parent = getpid(), pid = listener < 0 ? -1 : fork();
    if (pid < 0)
        return fail(err, "cannot serve the program's spawn: %m");
    if (pid == 0)
        hold_pipes(parent, listener, report, keepalive);
    close(listener);
    close(report);
    close(keepalive);
    return port;
}

/* Names the program's libpmix in an option, since the keeper looks for one only in its own
 * descendants. */
static void add_pmix_library(pid_t program, struct strv *arguments)
{
    CLEANUP(strv_clear) struct strv paths = {0};
    libraries_of_process(program, &paths);
    const char *path = libraries_find(&paths, "libpmix.so");
    if (path)
        strv_take(arguments, xasprintf("--pmix-library=%s", path));
}

int singleton_prepare(struct singleton *self, char **argv, struct strv *arguments,
                      struct error *err)
{
    char *name = value_after(argv, "--singleton"), *rank = name ? strrchr(name, '.') : NULL;
    *self = (struct singleton){getppid(), name};
    if (rank)
        *rank = '\0';
    int port = name ? start_holder(argv, err) : 0;
    if (port < 0)
        return -1;
    if (name)
        add_pmix_library(self->program, arguments);
    strv_add(arguments, "--stdin=none");
    strv_add(arguments, "-n=1");
    strv_take(arguments, xasprintf("/proc/%d/exe", getpid()));
    strv_add(arguments, STAND_IN_OPTION);
    strv_add(arguments, name ? "pmix" : "pmi");
    strv_take(arguments, name ? xasprintf("%d", port) : xstrdup(argv[2]));
    strv_take(arguments, xasprintf("%d", self->program));
    return 0;
}

void singleton_finish(const struct singleton *self, int status)
{
    if (status != 0 && self->program > 1 && getppid() == self->program)
        kill(self->program, SIGTERM);
}
