/* Preloaded into the ranks of a job that has the tunnel. It shows them the host's tunnel address on
 * the loopback interface, and has the daemon carry their TCP connections to other hosts' ranks.
 * util/network/tunnel.h has the addresses and the requests.
 *
 * If some hosts may reach each other directly, a rank that binds the tunnel address listens on all
 * addresses, and the daemon tells it which real one to connect to. Both ends still see only tunnel
 * addresses. Where that real one may be IPv6, the ranks' IPv4 sockets are "widened": they are IPv6
 * ones that take both versions. */
#include "util/network/tunnel.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <netinet/tcp.h>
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
REPLACE(bind, int, const struct sockaddr *, socklen_t)
REPLACE(connect, int, const struct sockaddr *, socklen_t)
REPLACE(getifaddrs, struct ifaddrs **)
REPLACE(getpeername, int, struct sockaddr *, socklen_t *)
REPLACE(getsockname, int, struct sockaddr *, socklen_t *)
REPLACE(ioctl, int, unsigned long, void *)
REPLACE(listen, int, int)
REPLACE(socket, int, int, int)
int shim_accept(int listener, struct sockaddr *address, socklen_t *size) __asm__("accept");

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
    struct sockaddr_storage room;
};

struct settings {
    uint32_t host; /* 0 if the variables are missing: then nothing is changed */
    int direct_ip;
    struct sockaddr_un daemon;
    socklen_t daemon_size;
};

/* Another library's constructor may ask before ours has run; both come before any thread. */
static const struct settings *settings(void)
{
    static struct settings own;
    const char *address = own.host ? NULL : getenv(TUNNEL_ADDRESS_VARIABLE);
    const char *name = address ? getenv(TUNNEL_SOCKET_VARIABLE) : NULL;
    const char *direct_ip = address ? getenv(TUNNEL_DIRECT_VARIABLE) : NULL;

    if (name && name[0] == '@' && strlen(name) < sizeof own.daemon.sun_path) {
        own.daemon.sun_family = AF_UNIX;
        memcpy(own.daemon.sun_path + 1, name + 1, strlen(name) - 1);
        own.daemon_size = offsetof(struct sockaddr_un, sun_path) + strlen(name);
        own.direct_ip = direct_ip ? atoi(direct_ip) : 0;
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

static int option_of(int fd, int level, int name)
{
    int value = 0, error = errno;

    getsockopt(fd, level, name, &value, &(socklen_t){sizeof value});
    errno = error;
    return value;
}

static bool is_stream(int fd)
{
    return option_of(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

static void close_quietly(int fd)
{
    int error = errno;

    if (fd >= 0)
        close(fd);
    errno = error;
}

/* The mark is a least hop count of 1, which changes nothing, and which accept() passes on. */
static bool is_widened(int fd)
{
    return settings()->direct_ip == 6 && option_of(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT) == 1;
}

/* Whether the program is to see the tunnel address at this end, though the socket has another. The
 * mark is of the same kind. */
static bool is_disguised(int fd)
{
    return settings()->direct_ip && option_of(fd, IPPROTO_IP, IP_MINTTL) == 1;
}

static void disguise(int fd)
{
    setsockopt(fd, IPPROTO_IP, IP_MINTTL, &(int){1}, sizeof(int));
}

int shim_socket(int family, int type, int protocol)
{
    bool widens = settings()->direct_ip == 6 && family == AF_INET &&
                  (type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK)) == SOCK_STREAM;
    int fd = widens ? next_socket()(AF_INET6, type, protocol) : -1;

    if (fd < 0)
        return next_socket()(family, type, protocol);
    setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    setsockopt(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, &(int){1}, sizeof(int));
    return fd;
}

/* An IPv6 address stays as it is. */
static union address as_ipv6(union address address)
{
    if (address.any.sa_family != AF_INET)
        return address;
    return (union address){
        .six = {AF_INET6, address.four.sin_port,
                .sin6_addr.s6_addr32 = {0, 0, htonl(0xffff), address.four.sin_addr.s_addr}}};
}

/* An address that is truly IPv6 becomes 0.0.0.0, unless it is the loopback one. */
static union address as_ipv4(union address address)
{
    const uint32_t *ip = ipv4_in(&address, sizeof address);
    uint32_t other = IN6_IS_ADDR_LOOPBACK(&address.six.sin6_addr) ? htonl(INADDR_LOOPBACK) : 0;

    return (union address){.four = {AF_INET, address.four.sin_port, {ip ? *ip : other}, {0}}};
}

/* These two take an address that has an IPv4 one. */
static int bind_to(int fd, union address address)
{
    if (is_widened(fd))
        address = as_ipv6(address);
    if (settings()->direct_ip == 6 && address.any.sa_family == AF_INET6 &&
        address.six.sin6_addr.s6_addr32[3] == INADDR_ANY)
        address.six.sin6_addr = (struct in6_addr)IN6ADDR_ANY_INIT;
    return next_bind()(fd, &address.any, size_of(&address));
}

static int connect_to(int fd, union address address)
{
    if (is_widened(fd))
        address = as_ipv6(address);
    return next_connect()(fd, &address.any, size_of(&address));
}

int shim_bind(int fd, const struct sockaddr *address, socklen_t size)
{
    union address real;
    uint32_t *ip = copy_ipv4(&real, address, size);

    if (ip == NULL)
        return next_bind()(fd, address, size);
    if (ntohl(*ip) != (TUNNEL_SHOWN | settings()->host))
        return bind_to(fd, real);
    *ip = htonl(TUNNEL_REAL | settings()->host);
    if (settings()->direct_ip && is_stream(fd)) {
        *ip = INADDR_ANY;
        disguise(fd);
    }
    return bind_to(fd, real);
}

/* Returns the connection on which the daemon answers, or -1. */
static int ask_daemon(const struct tunnel_request *request)
{
    const struct sockaddr *daemon = (const struct sockaddr *)&settings()->daemon;
    int fd = next_socket()(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd >= 0 && (TEMP_FAILURE_RETRY(next_connect()(fd, daemon, settings()->daemon_size)) < 0 ||
                    TEMP_FAILURE_RETRY(send(fd, request, sizeof *request, MSG_NOSIGNAL)) < 0)) {
        close(fd);
        return -1;
    }
    return fd;
}

static bool take_answer(int daemon, struct tunnel_answer *answer)
{
    return daemon >= 0 &&
           TEMP_FAILURE_RETRY(recv(daemon, answer, sizeof *answer, 0)) == sizeof *answer;
}

/* Closes the connection to the daemon; with `wait`, only once the daemon has. Keeps errno. */
static void end_request(int daemon, bool wait)
{
    int error = errno;

    if (daemon >= 0 && wait)
        TEMP_FAILURE_RETRY(recv(daemon, &(char){0}, 1, 0));
    errno = error;
    close_quietly(daemon);
}

static uint32_t ipv4_of(union address address)
{
    const uint32_t *ip = ipv4_in(&address, sizeof address);

    return ip ? ntohl(*ip) : 0;
}

static bool is_ip(const union address *address)
{
    return address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
}

/* As the kernel has it; of no family if the socket has no such end. */
static union address end_of(int fd, bool is_far)
{
    union address found = {0};
    int error = errno;

    (is_far ? next_getpeername() : next_getsockname())(fd, &found.any, &(socklen_t){sizeof found});
    errno = error;
    return found;
}

/* The number of the host at the socket's far end `peer`; 0 if that is none of the tunnel's. Only
 * with `may_be_direct` is the daemon asked about a real address. */
static uint32_t host_at(int fd, union address peer, bool may_be_direct)
{
    uint32_t ip = ipv4_of(peer);
    struct tunnel_answer answer = {0};

    if (!settings()->direct_ip || !is_ip(&peer) || tunnel_host(TUNNEL_REAL, ip))
        return tunnel_host(TUNNEL_REAL, ip);
    /* A socket that is bound to all addresses reaches its own host from 127.0.0.1. */
    if (ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return tunnel_host(TUNNEL_REAL, ipv4_of(end_of(fd, false)));
    int daemon = may_be_direct ? ask_daemon(&(struct tunnel_request){
                                     TUNNEL_IDENTIFY, .real = as_ipv6(peer).six.sin6_addr})
                               : -1;

    take_answer(daemon, &answer);
    end_request(daemon, false);
    return tunnel_host(TUNNEL_SHOWN, answer.address);
}

/* Gives the caller `found`, of `found_size` bytes, with the tunnel address of `host` if not 0. */
static void give(int fd, union address found, socklen_t found_size, uint32_t host,
                 struct sockaddr *address, socklen_t *size)
{
    if (host) {
        union address shown = {.four = tunnel_endpoint(TUNNEL_SHOWN | host, 0)};

        shown.four.sin_port = found.four.sin_port;
        found = found.any.sa_family == AF_INET ? shown : as_ipv6(shown);
    }
    if (found.any.sa_family == AF_INET6 && is_widened(fd)) {
        found = as_ipv4(found);
        found_size = sizeof found.four;
    }
    memcpy(address, &found, *size < found_size ? *size : found_size);
    *size = found_size;
}

/* Whether the program has not asked for this caller, which is none of the tunnel's hosts: it
 * listens on the tunnel address, or for IPv4 alone. */
static bool is_stranger(int fd, union address peer)
{
    if (!is_ip(&peer) || ipv4_of(as_ipv4(peer)) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return false;
    return is_disguised(fd) || (is_widened(fd) && ipv4_of(peer) == 0);
}

int shim_accept4(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
    while (settings()->host) {
        union address peer = {0};
        socklen_t peer_size = sizeof peer;
        int fd = next_accept4()(listener, &peer.any, &peer_size, flags);
        uint32_t host = fd >= 0 ? host_at(fd, peer, true) : 0;

        if (fd >= 0 && host == 0 && is_stranger(fd, peer)) {
            close(fd);
            continue;
        }
        if (host && settings()->direct_ip)
            disguise(fd);
        if (fd >= 0 && address && size)
            give(fd, peer, peer_size, host, address, size);
        return fd;
    }
    return next_accept4()(listener, address, size, flags);
}

int shim_accept(int listener, struct sockaddr *address, socklen_t *size)
{
    return shim_accept4(listener, address, size, 0);
}

int shim_getpeername(int fd, struct sockaddr *address, socklen_t *size)
{
    union address peer = {0};
    socklen_t peer_size = sizeof peer;

    if (!settings()->host || address == NULL || size == NULL)
        return next_getpeername()(fd, address, size);
    if (next_getpeername()(fd, &peer.any, &peer_size) < 0)
        return -1;
    give(fd, peer, peer_size, host_at(fd, peer, is_disguised(fd)), address, size);
    return 0;
}

int shim_getsockname(int fd, struct sockaddr *address, socklen_t *size)
{
    union address own = {0};
    socklen_t own_size = sizeof own;

    if (!settings()->host || address == NULL || size == NULL)
        return next_getsockname()(fd, address, size);
    if (next_getsockname()(fd, &own.any, &own_size) < 0)
        return -1;
    bool is_shown = tunnel_host(TUNNEL_REAL, ipv4_of(own)) || (is_ip(&own) && is_disguised(fd));

    give(fd, own, own_size, is_shown ? settings()->host : 0, address, size);
    return 0;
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
        end_request(
            ask_daemon(&(struct tunnel_request){TUNNEL_LISTEN, ip ? ntohl(*ip) : 0,
                                                ntohs(own.four.sin_port), .inode = inode_of(fd)}),
            true);
    return result;
}

/* Whether `fd` is a TCP socket that has not begun to connect. A second connect() only polls. */
static bool is_fresh_stream(int fd)
{
    struct tcp_info info = {0};

    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_state == TCP_CLOSE;
}

/* Connects from this host's tunnel address, unless the socket is bound already. */
static int connect_locally(int fd, union address to, uint32_t address, uint32_t port)
{
    uint32_t *ip = ipv4_in(&to, sizeof to);

    *ip = htonl(TUNNEL_REAL | settings()->host);
    to.four.sin_port = 0;
    bind_to(fd, to);
    *ip = htonl(address);
    to.four.sin_port = htons((uint16_t)port);
    return connect_to(fd, to);
}

static int connect_directly(int fd, union address to, struct in6_addr real)
{
    union address six = {.six = {AF_INET6, to.four.sin_port, .sin6_addr = real}};

    disguise(fd);
    if (to.any.sa_family == AF_INET && !is_widened(fd))
        return connect_to(fd, as_ipv4(six));
    return next_connect()(fd, &six.any, sizeof six.six);
}

/* The daemon completes a non-blocking connect() by connecting back to its socket. */
static int connect_to_daemon(int fd, union address to, int daemon, struct tunnel_answer answer,
                             bool blocks)
{
    int result = connect_locally(fd, to, answer.address, answer.port);
    bool goes_on = result == 0 || errno == EINPROGRESS || errno == EINTR;

    /* Where packets start with the highest TTL, the listener has taken the SYN after all. */
    bool is_accepted = blocks || end_of(fd, true).any.sa_family;

    if (goes_on && !is_accepted) {
        union address own = end_of(fd, false);
        struct tunnel_request source = {TUNNEL_SOURCE, ipv4_of(own),
                                        .port = ntohs(own.four.sin_port)};
        int error = errno;

        TEMP_FAILURE_RETRY(send(daemon, &source, sizeof source, MSG_NOSIGNAL));
        errno = error;
    }
    end_request(daemon, goes_on && is_accepted);
    return result;
}

/* Returns false if the daemon has nothing to do with this connection. A non-blocking socket that is
 * refused at once is connected to port 0, so that it fails asynchronously as on a network: Open MPI
 * corrupts its heap if connect() itself fails. */
static bool connect_by_daemon(int fd, union address to, int *result)
{
    bool blocks = !(fcntl(fd, F_GETFL) & O_NONBLOCK);
    int daemon = ask_daemon(&(struct tunnel_request){
        blocks ? TUNNEL_CONNECT : TUNNEL_BEGIN_CONNECT, ipv4_of(to), ntohs(to.four.sin_port),
        .takes_ipv6 = end_of(fd, false).any.sa_family == AF_INET6});
    struct tunnel_answer answer;
    bool is_answered = take_answer(daemon, &answer);

    if (is_answered && answer.address) {
        *result = connect_to_daemon(fd, to, daemon, answer, blocks);
        return true;
    }
    end_request(daemon, false);
    *result = -1;
    if (is_answered && !answer.error)
        *result = connect_directly(fd, to, answer.real);
    else if (is_answered && !blocks)
        *result = connect_locally(fd, to, INADDR_LOOPBACK, 0);
    else if (is_answered)
        errno = answer.error;
    return is_answered;
}

int shim_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    union address to;
    const uint32_t *ip = copy_ipv4(&to, address, size);
    int result;

    if (ip == NULL)
        return next_connect()(fd, address, size);
    if (*ip == 0 || ntohl(*ip) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return connect_to(fd, to);
    uint32_t host = tunnel_host(TUNNEL_SHOWN, ntohl(*ip));
    bool may_be_carried = host != settings()->host && is_fresh_stream(fd);

    if (may_be_carried && connect_by_daemon(fd, to, &result))
        return result;
    if (host == 0)
        return connect_to(fd, to);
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

/* Only an IPv4 socket answers for an interface's IPv4 address. */
static int ask_as_ipv4(int fd, unsigned long request, void *argument)
{
    bool is_for_address = request == SIOCGIFADDR || request == SIOCGIFNETMASK;
    int narrow = is_for_address && is_widened(fd)
                     ? next_socket()(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)
                     : -1;
    int result = next_ioctl()(narrow < 0 ? fd : narrow, request, argument);

    close_quietly(narrow);
    return result;
}

int shim_ioctl(int fd, unsigned long request, void *argument)
{
    int result = ask_as_ipv4(fd, request, argument);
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
