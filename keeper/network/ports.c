#include "keeper/network/ports.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "util/alloc.h"

/* SO_REUSEADDR is set after bind(), which could otherwise pick a port reserved by another run. */
static int reserve(struct ints *sockets)
{
    struct sockaddr_in address = {.sin_family = AF_INET};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return 0;
    *APPEND(sockets->items, sockets->count) = fd;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0)
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    return ntohs(address.sin_port);
}

void ports_answer(struct ints *sockets, struct uplink *uplink, int id)
{
    struct message reply = message_reply(MSG_PORTS, id);

    ports_release(sockets);
    reply.ports.torch = reserve(sockets);
    reply.ports.jax = reserve(sockets);
    uplink_send(uplink, &reply);
}

void ports_release(struct ints *sockets)
{
    for (int i = 0; i < sockets->count; i++)
        close(sockets->items[i]);
    free(sockets->items);
    *sockets = (struct ints){0};
}
