#include "util/os/loopback.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <unistd.h>

enum {
    GREETING_SECONDS = 3600
};

static struct sockaddr_in address_of(int port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
}

int loopback_listen(int *port)
{
    struct sockaddr_in address = address_of(0);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){GREETING_SECONDS}, sizeof(int)) < 0 ||
        listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) < 0) {
        close(fd);
        return -1;
    }
    *port = ntohs(address.sin_port);
    return fd;
}

int loopback_connect(int port)
{
    struct sockaddr_in address = address_of(port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -1;
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        close(fd);
        return -1;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return fd;
}

/* Asks the kernel for the TCP socket with these two ends. Its inode is 0 if it names none. */
static struct inet_diag_msg find_socket(const struct sockaddr_in *near,
                                        const struct sockaddr_in *far)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } query = {
        {.nlmsg_len = sizeof query,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_INET,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {.idiag_sport = near->sin_port,
                .idiag_dport = far->sin_port,
                .idiag_src = {near->sin_addr.s_addr},
                .idiag_dst = {far->sin_addr.s_addr},
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);

    if (fd < 0)
        return (struct inet_diag_msg){0};
    bool known = write(fd, &query, sizeof query) > 0 &&
                 recv(fd, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer &&
                 answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(fd);
    return known ? answer.body : (struct inet_diag_msg){0};
}

static bool is_ours(const struct sockaddr_in *near, const struct sockaddr_in *far)
{
    struct inet_diag_msg found = find_socket(near, far);

    return found.idiag_inode != 0 && found.idiag_uid == geteuid();
}

bool loopback_is_calling(const struct sockaddr_in *caller, const struct sockaddr_in *listener)
{
    return is_ours(caller, listener) || loopback_listener_inode(listener) == 0;
}

uint32_t loopback_listener_inode(const struct sockaddr_in *address)
{
    return find_socket(address, &(struct sockaddr_in){0}).idiag_inode;
}

static bool is_other_user(int fd)
{
    struct sockaddr_in own = {0}, peer = {0};

    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    if (own.sin_family != AF_INET)
        return false;
    if (getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) < 0)
        return true;
    /* A kernel that can tell at all can tell of our own end. */
    return !is_ours(&peer, &own) && is_ours(&own, &peer);
}

int loopback_accept(int listener, struct sockaddr *address, socklen_t *size)
{
    int fd = accept4(listener, address, size, SOCK_CLOEXEC);

    if (fd < 0 || !is_other_user(fd))
        return fd;
    close(fd);
    errno = EAGAIN;
    return -1;
}

/* By its assembler name, as C libraries differ on the prototype. */
extern __typeof__(loopback_accept) libpmix_accept __asm__("accept")
    __attribute__((alias("loopback_accept")));
