/* The rank that stands in for a program started without a launcher: see singleton.h. */
#include "client/singleton.h"

#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "util/os/loopback.h"

enum {
    LINE_BYTES = 4096
};

/* Reads one line of PMI. Neither the program nor the keeper sends more until it has an answer. */
static bool read_line(int fd, char line[LINE_BYTES])
{
    for (int size = 0; size < LINE_BYTES && read(fd, line + size, 1) == 1; size++) {
        if (line[size] == '\n') {
            line[size] = '\0';
            return true;
        }
    }
    return false;
}

static bool pass_on(const struct pollfd *from, int to)
{
    char bytes[LINE_BYTES];
    if (from->revents == 0)
        return true;
    ssize_t size = read(from->fd, bytes, sizeof bytes);
    return size > 0 && write(to, bytes, (size_t)size) == size;
}

/* MPICH crashes when its connection closes, so a SIGTERM must reach the program before that. */
static void relay(int program, int keeper, pid_t pid)
{
    sigset_t term;
    sigemptyset(&term);
    sigaddset(&term, SIGTERM);
    sigprocmask(SIG_BLOCK, &term, NULL);
    struct pollfd ends[] = {
        {program, POLLIN, 0}, {keeper, POLLIN, 0}, {signalfd(-1, &term, 0), POLLIN, 0}};
    while (poll(ends, 3, -1) > 0 && !ends[2].revents && pass_on(&ends[0], keeper) &&
           pass_on(&ends[1], program))
        continue;
    if (ends[2].revents)
        kill(pid, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &term, NULL);
}

static bool serve_pmi(int program, pid_t pid)
{
    const char *number = getenv("PMI_FD"), *name;
    char line[LINE_BYTES];
    int keeper;
    if (number == NULL || !parse_int(number, 0, INT_MAX, &keeper) ||
        dprintf(program, "cmd=singinit authtype=none\n") < 0 || !read_line(program, line) ||
        dprintf(keeper, "cmd=get_my_kvsname\n") < 0 || !read_line(keeper, line) ||
        !(name = strstr(line, " kvsname=")) ||
        dprintf(program, "cmd=singinit_info versionok=yes stdio=no%s\n", name) < 0)
        return false;
    relay(program, keeper, pid);
    return true;
}

/* Sends the keeper's PMIx address to the program by way of hold_pipes(), and waits for the program
 * to exit. The program connects to the keeper directly. */
static bool serve_pmix(int holder)
{
    const char *address = getenv("PMIX_SERVER_URI41");
    return address &&
           dprintf(holder,
                   "PMIX_SERVER_URI41:PMIX_SERVER_URI4:PMIX_SERVER_URI3:PMIX_SERVER_URI2:"
                   "PMIX_SERVER_URI21;%s%c",
                   address, '\0') > 0 &&
           read(holder, &(char){0}, 1) == 0;
}

int stand_in_main(const char *protocol, const char *port, const char *program)
{
    int pid, number, fd = parse_int(port, 1, UINT16_MAX, &number) ? loopback_connect(number) : -1;
    if (fd >= 0 && parse_int(program, 1, INT_MAX, &pid) &&
        (strcmp(protocol, "pmi") == 0 ? serve_pmi(fd, pid) : serve_pmix(fd)))
        return 0;
    complain("cannot serve the program that called MPI_Comm_spawn; start it with muster -n 1");
    return 1;
}
