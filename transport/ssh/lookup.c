#include "transport/ssh/lookup.h"

#include <errno.h>
#include <netdb.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/os/worker.h"

struct lookup {
    struct worker *worker;
    struct addresses *found;
    struct event *done;
};

struct question {
    struct ssh_access *access;
    struct addresses found;
};

static void resolve(void *task)
{
    struct question *question = task;
    struct addresses *found = &question->found;
    struct addrinfo *list;
    struct addrinfo hints = {.ai_family = question->access->family, .ai_socktype = SOCK_STREAM};
    char port[16];

    snprintf(port, sizeof port, "%d", question->access->port);
    errno = 0;
    int problem = getaddrinfo(question->access->hostname, port, &hints, &list);

    if (problem) {
        found->lacks_descriptors = errno == EMFILE; /* glibc then calls the name unknown */
        found->problem = gai_strerror(problem);
        return;
    }
    for (struct addrinfo *at = list; at && found->count < MOST_ADDRESSES; at = at->ai_next)
        memcpy(&found->items[found->count++], at->ai_addr, at->ai_addrlen);
    freeaddrinfo(list);
}

static void discard(void *task)
{
    struct question *question = task;

    access_release(question->access);
    free(question);
}

static void on_resolved(void *owner, void *task)
{
    struct lookup *lookup = owner;
    struct question *question = task;

    *lookup->found = question->found;
    discard(question);
    worker_free(lookup->worker); /* or its thread would idle through the whole login */
    lookup->worker = NULL;
    event_active(lookup->done, EV_TIMEOUT, 0);
}

struct lookup *lookup_start(struct ssh_access *access, struct addresses *found, struct event *done,
                            struct error *err)
{
    static const struct worker_calls calls = {resolve, on_resolved, discard};
    struct lookup *lookup = xmalloc(sizeof *lookup);
    struct question question = {.access = access_hold(access)};

    *lookup = (struct lookup){.found = found, .done = done};
    lookup->worker = worker_start(event_get_base(done), &calls, lookup,
                                  xmemdup(&question, sizeof question), err);
    if (lookup->worker)
        return lookup;
    free(lookup);
    return NULL;
}

void lookup_free(struct lookup *lookup)
{
    if (lookup)
        worker_free(lookup->worker);
    free(lookup);
}

char *address_text(const union address *address)
{
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getnameinfo(&address->any, sizeof *address, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return xasprintf("%s %s", host, port);
}
