/* Preloaded into ranks under --network ssh. It shows them the host's tunnel address on the loopback
 * interface, and has the daemon carry their TCP connections to other hosts' ranks.
 * util/network/tunnel.h has the addresses and the requests. */
#include "util/network/tunnel.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

/* Replaces libc's function by its assembler name, as C libraries differ on the prototypes.
 * next_NAME() gives the one that it replaces. */
#define REPLACE(name, ...)                                                                         \
    int shim_##name(__VA_ARGS__) __asm__(#name);                                                   \
    static __typeof__(shim_##name) *next_##name(void)                                              \
    {                                                                                              \
        static void *_Atomic next;                                                                 \
        if (next == NULL)                                                                          \
            next = dlsym(RTLD_NEXT, #name);                                                        \
        return (__typeof__(shim_##name) *)next;                                                    \
    }

REPLACE(accept4, int, struct sockaddr *, socklen_t *, int)
REPLACE(accept, int, struct sockaddr *, socklen_t *)
REPLACE(bind, int, const struct sockaddr *, socklen_t)
REPLACE(connect, int, const struct sockaddr *, socklen_t)
REPLACE(getifaddrs, struct ifaddrs **)
REPLACE(getpeername, int, struct sockaddr *, socklen_t *)
REPLACE(getsockname, int, struct sockaddr *, socklen_t *)
REPLACE(ioctl, int, unsigned long, void *)
REPLACE(listen, int, int)

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void);

/* ASan would refuse to run behind a preloaded library. */
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

struct settings {
    uint32_t host; /* 0 if the variables are missing: then nothing is changed */
    struct sockaddr_un daemon;
    socklen_t daemon_size;
};

/* Another library's constructor may ask before ours has run; both come before any thread. */
static const struct settings *settings(void)
{
    static struct settings own;
    const char *address = own.host ? NULL : getenv(TUNNEL_ADDRESS_VARIABLE);
    const char *name = address ? getenv(TUNNEL_SOCKET_VARIABLE) : NULL;

    if (name && name[0] == '@' && strlen(name) < sizeof own.daemon.sun_path) {
        own.daemon.sun_family = AF_UNIX;
        memcpy(own.daemon.sun_path + 1, name + 1, strlen(name) - 1);
        own.daemon_size = offsetof(struct sockaddr_un, sun_path) + strlen(name);
        own.host = tunnel_host(TUNNEL_SHOWN, ntohl(inet_addr(address)));
    }
    return &own;
}

__attribute__((constructor)) static void on_load(void)
{
    settings();
}

/* Where the IPv4 address lies, also within an IPv6 one; NULL if there is none. */
static uint32_t *ipv4_in(void *address, socklen_t size)
{
    union address *at = address;

    if (at == NULL || size < sizeof at->four)
        return NULL;
    if (at->any.sa_family == AF_INET)
        return &at->four.sin_addr.s_addr;
    if (at->any.sa_family == AF_INET6 && size >= sizeof at->six &&
        IN6_IS_ADDR_V4MAPPED(&at->six.sin6_addr))
        return &at->six.sin6_addr.s6_addr32[3];
    return NULL;
}

static uint32_t *copy_ipv4(union address *copy, const struct sockaddr *address, socklen_t size)
{
    if (address == NULL || size > sizeof(struct sockaddr_storage) || !settings()->host)
        return NULL;
    memcpy(copy, address, size < sizeof *copy ? size : sizeof *copy);
    return ipv4_in(copy, size);
}

static socklen_t size_of(const union address *address)
{
    return address->any.sa_family == AF_INET ? sizeof address->four : sizeof address->six;
}

/* Returns `result`, after turning a TUNNEL_REAL `address` of `room` bytes into TUNNEL_SHOWN. */
static int shown(int result, struct sockaddr *address, socklen_t room)
{
    uint32_t *ip = result >= 0 && settings()->host ? ipv4_in(address, room) : NULL;

    if (ip && tunnel_host(TUNNEL_REAL, ntohl(*ip)))
        *ip = htonl(TUNNEL_SHOWN | tunnel_host(TUNNEL_REAL, ntohl(*ip)));
    return result;
}

int shim_accept4(int fd, struct sockaddr *address, socklen_t *size, int flags)
{
    socklen_t room = address && size ? *size : 0;

    return shown(next_accept4()(fd, address, size, flags), address, room);
}

int shim_accept(int fd, struct sockaddr *address, socklen_t *size)
{
    socklen_t room = address && size ? *size : 0;

    return shown(next_accept()(fd, address, size), address, room);
}

int shim_getpeername(int fd, struct sockaddr *address, socklen_t *size)
{
    socklen_t room = size ? *size : 0;

    return shown(next_getpeername()(fd, address, size), address, room);
}

int shim_getsockname(int fd, struct sockaddr *address, socklen_t *size)
{
    socklen_t room = size ? *size : 0;

    return shown(next_getsockname()(fd, address, size), address, room);
}

int shim_bind(int fd, const struct sockaddr *address, socklen_t size)
{
    union address real;
    uint32_t *ip = copy_ipv4(&real, address, size);

    if (ip == NULL || ntohl(*ip) != (TUNNEL_SHOWN | settings()->host))
        return next_bind()(fd, address, size);
    *ip = htonl(TUNNEL_REAL | settings()->host);
    return next_bind()(fd, &real.any, size_of(&real));
}

/* Returns the connection on which the daemon answers, or -1. */
static int ask_daemon(const struct tunnel_request *request)
{
    const struct sockaddr *daemon = (const struct sockaddr *)&settings()->daemon;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && (TEMP_FAILURE_RETRY(next_connect()(fd, daemon, settings()->daemon_size)) < 0 ||
                    TEMP_FAILURE_RETRY(send(fd, request, sizeof *request, MSG_NOSIGNAL)) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

/* Closes the connection to the daemon; with `wait`, only once the daemon has. Keeps errno. */
static void end_request(int daemon, bool wait)
{
    int error = errno;

    if (daemon < 0)
        return;
    if (wait)
        TEMP_FAILURE_RETRY(recv(daemon, &(char){0}, 1, 0));
    close(daemon);
    errno = error;
}

/* Old glibcs have no fstat() to link to. */
static uint32_t inode_of(int fd)
{
    char path[32], target[32] = "socket:[0]";

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    if (readlink(path, target, sizeof target - 1) < 0)
        return 0;
    return (uint32_t)atoll(target + strlen("socket:["));
}

static bool takes_any_ipv4(int fd, const union address *own)
{
    int only_six = 1;

    if (own->any.sa_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&own->six.sin6_addr))
        getsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &only_six, &(socklen_t){sizeof only_six});
    return !only_six;
}

int shim_listen(int fd, int backlog)
{
    int result = next_listen()(fd, backlog);
    union address own = {0};

    if (result < 0 || !settings()->host ||
        next_getsockname()(fd, &own.any, &(socklen_t){sizeof own}) < 0)
        return result;
    uint32_t *ip = ipv4_in(&own, sizeof own);

    if (ip || takes_any_ipv4(fd, &own))
        end_request(ask_daemon(&(struct tunnel_request){TUNNEL_LISTEN, ip ? ntohl(*ip) : 0,
                                                        ntohs(own.four.sin_port), inode_of(fd)}),
                    true);
    return result;
}

/* Whether `fd` is an unconnected stream socket. A second connect() only polls the first. */
static bool is_fresh_stream(int fd)
{
    union address peer;
    int type = 0;

    getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    return type == SOCK_STREAM && next_getpeername()(fd, &peer.any, &(socklen_t){sizeof peer}) < 0;
}

/* Connects from this host's tunnel address, unless the socket is bound already. */
static int connect_locally(int fd, union address to, uint32_t address, uint32_t port)
{
    uint32_t *ip = ipv4_in(&to, sizeof to);

    *ip = htonl(TUNNEL_REAL | settings()->host);
    to.four.sin_port = 0;
    next_bind()(fd, &to.any, size_of(&to));
    *ip = htonl(address);
    to.four.sin_port = htons((uint16_t)port);
    return next_connect()(fd, &to.any, size_of(&to));
}

/* Returns false if the daemon does not carry this connection. Otherwise it waits for the far host's
 * answer, even on a non-blocking socket, because a refusal could not be reported later. A refused
 * non-blocking socket is connected to port 0, so that it fails asynchronously as on a network: Open
 * MPI corrupts its heap if connect() fails at once. */
static bool connect_by_daemon(int fd, union address to, uint32_t address, int *result)
{
    int daemon =
        ask_daemon(&(struct tunnel_request){TUNNEL_CONNECT, address, ntohs(to.four.sin_port), 0});
    struct tunnel_answer answer;
    bool is_carried =
        daemon >= 0 && TEMP_FAILURE_RETRY(recv(daemon, &answer, sizeof answer, 0)) == sizeof answer;

    *result = -1;
    if (is_carried && answer.error && (fcntl(fd, F_GETFL) & O_NONBLOCK))
        *result = connect_locally(fd, to, INADDR_LOOPBACK, 0);
    else if (is_carried && answer.error)
        errno = answer.error;
    else if (is_carried)
        *result = connect_locally(fd, to, answer.address, answer.port);
    end_request(daemon, is_carried && !answer.error &&
                            (*result == 0 || errno == EINPROGRESS || errno == EINTR));
    return is_carried;
}

int shim_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    union address to;
    const uint32_t *ip = copy_ipv4(&to, address, size);
    int result;

    if (ip == NULL || *ip == 0 || ntohl(*ip) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return next_connect()(fd, address, size);
    uint32_t host = tunnel_host(TUNNEL_SHOWN, ntohl(*ip));
    bool may_be_carried = host != settings()->host && is_fresh_stream(fd);

    if (may_be_carried && connect_by_daemon(fd, to, ntohl(*ip), &result))
        return result;
    if (host == 0)
        return next_connect()(fd, address, size);
    if (!may_be_carried)
        return connect_locally(fd, to, TUNNEL_REAL | host, ntohs(to.four.sin_port));
    errno = EHOSTUNREACH;
    return -1;
}

static void set_ipv4(struct sockaddr *address, uint32_t value)
{
    ((struct sockaddr_in *)address)->sin_addr.s_addr = htonl(value);
}

/* The interface is to have one address, so that no library can choose another. */
static void show_own_address(struct sockaddr *address)
{
    const uint32_t *ip = ipv4_in(address, sizeof(struct sockaddr_in));

    if (ip && ntohl(*ip) == INADDR_LOOPBACK)
        set_ipv4(address, TUNNEL_SHOWN | settings()->host);
    else if (ip || address->sa_family == AF_INET6)
        address->sa_family = AF_UNSPEC;
}

static bool is_tunnel_interface(const char *name)
{
    return settings()->host && strcmp(name, TUNNEL_INTERFACE) == 0;
}

int shim_getifaddrs(struct ifaddrs **all)
{
    int result = next_getifaddrs()(all);

    for (struct ifaddrs *one = result == 0 ? *all : NULL; one; one = one->ifa_next) {
        if (!one->ifa_addr || !is_tunnel_interface(one->ifa_name))
            continue;
        one->ifa_flags &= ~IFF_LOOPBACK;
        show_own_address(one->ifa_addr);
        if (one->ifa_addr->sa_family == AF_INET && one->ifa_netmask)
            set_ipv4(one->ifa_netmask, TUNNEL_MASK);
    }
    return result;
}

static void show_in_list(const struct ifconf *list)
{
    for (size_t i = 0; list->ifc_req && i < list->ifc_len / sizeof(struct ifreq); i++)
        if (is_tunnel_interface(list->ifc_req[i].ifr_name))
            show_own_address(&list->ifc_req[i].ifr_addr);
}

int shim_ioctl(int fd, unsigned long request, void *argument)
{
    int result = next_ioctl()(fd, request, argument);
    struct ifreq *one = argument;

    if (result < 0)
        return result;
    if (request == SIOCGIFCONF)
        show_in_list(argument);
    else if (request == SIOCGIFADDR && is_tunnel_interface(one->ifr_name))
        show_own_address(&one->ifr_addr);
    else if (request == SIOCGIFNETMASK && is_tunnel_interface(one->ifr_name))
        set_ipv4(&one->ifr_netmask, TUNNEL_MASK);
    else if (request == SIOCGIFFLAGS && is_tunnel_interface(one->ifr_name))
        one->ifr_flags &= ~IFF_LOOPBACK;
    return result;
}
