#include "transport/ssh/client/resolver.h"

#include <errno.h>
#include <netdb.h>
#include <string.h>

#include "util/alloc.h"

struct resolver_task {
    struct ssh_access *access;
    struct addresses found, *wanted;
};

static void resolve(void *argument)
{
    struct resolver_task *task = argument;
    struct addresses *found = &task->found;
    struct addrinfo *list;
    struct addrinfo hints = {.ai_family = task->access->family, .ai_socktype = SOCK_STREAM};
    char port[16];

    snprintf(port, sizeof port, "%d", task->access->port);
    errno = 0;
    int problem = getaddrinfo(task->access->hostname, port, &hints, &list);

    if (problem) {
        found->lacks_descriptors = errno == EMFILE; /* glibc then calls the name unknown */
        found->problem = gai_strerror(problem);
        return;
    }
    for (struct addrinfo *at = list; at && found->count < MOST_ADDRESSES; at = at->ai_next)
        memcpy(&found->items[found->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(list);
}

static void discard(void *argument)
{
    CLEANUP_FREE struct resolver_task *task = argument;

    access_release(task->access);
}

static void on_resolved(void *done, void *argument)
{
    struct resolver_task *task = argument;

    *task->wanted = task->found;
    discard(task);
    event_active(done, EV_TIMEOUT, 0);
}

struct worker *resolver_start(struct ssh_access *access, struct addresses *found,
                              struct event *done, struct error *err)
{
    static const struct worker_calls calls = {resolve, on_resolved, discard};
    struct resolver_task task = {.access = access_hold(access), .wanted = found};

    return worker_start(event_get_base(done), &calls, done, xmemdup(&task, sizeof task), err);
}

char *address_text(const union address *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getnameinfo(&address->any, sizeof *address, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf("%s %s", host, port);
}
