#include "keeper/network/listeners.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "keeper/network/settings.h"
#include "keeper/os/processes.h"
#include "util/alloc.h"
#include "util/table.h"

enum {
    MOST_LISTENERS = 8
};

struct listener {
    char address[INET_ADDRSTRLEN];
    int port;
};

/* Fills the table with non-loopback listening sockets, keyed by "socket:[INODE]" as in
 * /proc/PID/fd. The kernel lists listening sockets before all others. */
static void list_listeners(struct table *listeners)
{
    FILE *file = fopen("/proc/self/net/tcp", "re");
    char line[256], inode[32], link[48];
    unsigned address, port, state;

    while (file && fgets(line, sizeof line, file)) {
        if (sscanf(line, "%*s %x:%x %*s %x %*s %*s %*s %*s %*s %31s", &address, &port, &state,
                   inode) != 4)
            continue;
        if (state != TCP_LISTEN)
            break;
        if (ntohl(address) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
            continue;
        struct listener *listener =
            xmemdup(&(struct listener){.port = (int)port}, sizeof *listener);

        inet_ntop(AF_INET, &address, listener->address, sizeof listener->address);
        snprintf(link, sizeof link, "socket:[%s]", inode);
        free(table_put(listeners, link, listener));
    }
    if (file)
        fclose(file);
}

static void add_listeners_of(pid_t pid, const struct table *listeners,
                             struct listeners_reply *reply)
{
    char path[32], link[48];

    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *fds = opendir(path);

    for (struct dirent *fd; fds && reply->endpoint_count < MOST_LISTENERS && (fd = readdir(fds));) {
        ssize_t size = readlinkat(dirfd(fds), fd->d_name, link, sizeof link - 1);

        link[size > 0 ? size : 0] = '\0';
        const struct listener *listener = table_get(listeners, link);

        if (listener)
            reply->endpoints[reply->endpoint_count++] =
                (struct endpoint){listener->address, listener->port};
    }
    if (fds)
        closedir(fds);
}

void listeners_answer(const struct local_run *run, int id)
{
    struct endpoint found[MOST_LISTENERS];
    struct message reply = {MSG_LISTENERS, id, .is_reply = true, .listeners.endpoints = found};
    struct table listeners = {0};
    struct process *below;
    int count = processes_below(&below);

    list_listeners(&listeners);
    for (int i = 0; i < count && listeners.count && reply.listeners.endpoint_count == 0; i++)
        add_listeners_of(below[i].pid, &listeners, &reply.listeners);
    reply.listeners.is_users_choice = network_is_chosen_by_user(run);
    uplink_send(run->uplink, &reply);
    table_clear(&listeners, free);
    free(below);
}
