#include "daemon/network/interfaces.h"

#include <arpa/inet.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/network/subnet.h"
#include "util/os/events.h"

static const double SECONDS_TO_SETTLE = 0.02; /* changes come in bursts */

enum {
    RDMA_PORT_ACTIVE = 4,
    SELF_CONNECT_MS = 5, /* it mostly completes within connect() */
};

/* The number that a file of /sys starts with; 0 for none, or a negative one. */
static int read_number(const char *path)
{
    return (int)MAX(strtol(file_read_kernel("%s", path).text, NULL, 10), 0);
}

static bool has_match(const char *pattern)
{
    CLEANUP(globfree) glob_t matches = {0};

    return glob(pattern, GLOB_NOSORT, NULL, &matches) == 0;
}

static const char *sys_path(char path[PATH_MAX], const struct interface *one, const char *file)
{
    snprintf(path, PATH_MAX, "/sys/class/net/%s/%s", one->name, file);
    return path;
}

static void inspect(struct interface *one)
{
    char path[PATH_MAX];

    /* A bond or a VLAN has the speed of what lies below it. Other virtual ones make theirs up. */
    if (access(sys_path(path, one, "device"), F_OK) == 0 ||
        has_match(sys_path(path, one, "lower_*")))
        one->speed = read_number(sys_path(path, one, "speed"));
    if (access(sys_path(path, one, "brif"), F_OK) == 0)
        one->is_unplugged |= !has_match(sys_path(path, one, "brif/*"));
}

/* Connects a socket to itself, so nothing listens. If the test cannot be made, it passes. */
static bool drops_own(const char *address)
{
    struct sockaddr_storage own;
    struct subnet subnet;

    subnet_parse(address, &subnet);
    socklen_t size = subnet_to_socket(&subnet, 0, &own);
    int fd = socket(subnet.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return false;
    bool drops = bind(fd, (struct sockaddr *)&own, size) == 0 &&
                 getsockname(fd, (struct sockaddr *)&own, &size) == 0 &&
                 connect(fd, (struct sockaddr *)&own, size) < 0 &&
                 (poll(&(struct pollfd){fd, POLLOUT, 0}, 1, SELF_CONNECT_MS) == 0 ||
                  !socket_is_connected(fd));

    socket_reset_on_close(fd);
    close(fd);
    return drops;
}

static void list_rdma_ports(struct strv *ports)
{
    static const char folder[] = "/sys/class/infiniband/";
    CLEANUP(globfree) glob_t states = {0};

    glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &states);
    for (size_t i = 0; i < states.gl_pathc; i++) {
        const char *device = states.gl_pathv[i] + strlen(folder), *end = strchr(device, '/');
        const char *port = end + strlen("/ports/");

        if (read_number(states.gl_pathv[i]) == RDMA_PORT_ACTIVE)
            strv_take(ports, xasprintf("%.*s:%.*s", (int)(end - device), device,
                                       (int)strcspn(port, "/"), port));
    }
}

/* No bytes for an address that is not IP, or is one of those that every IPv6 interface has. */
static struct bytes ip_of(const struct sockaddr *address)
{
    const struct sockaddr_in *four = (const void *)address;
    const struct sockaddr_in6 *six = (const void *)address;

    if (address && address->sa_family == AF_INET)
        return (struct bytes){(const char *)&four->sin_addr, sizeof four->sin_addr};
    if (address && address->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr))
        return (struct bytes){(const char *)&six->sin6_addr, sizeof six->sin6_addr};
    return (struct bytes){0};
}

static bool is_login(const char *address)
{
    const char *connection = getenv("SSH_CONNECTION"); /* CLIENT PORT SERVER PORT */
    CLEANUP_FREE char *word = xasprintf(" %s ", address);

    return connection && strstr(connection, word);
}

static void add(struct interfaces *self, const struct ifaddrs *one)
{
    struct bytes mask = ip_of(one->ifa_netmask);
    char address[INET6_ADDRSTRLEN];
    int bits = 0;

    for (size_t i = 0; i < mask.size; i++)
        bits += __builtin_popcount((unsigned char)mask.start[i]);
    inet_ntop(one->ifa_addr->sa_family, ip_of(one->ifa_addr).start, address, sizeof address);
    strv_add(&self->texts, one->ifa_name);
    strv_take(&self->texts, xasprintf("%s/%d", address, bits));
    *APPEND(self->network.interfaces, self->network.interface_count) = (struct interface){
        .name = self->texts.items[self->texts.count - 2],
        .address = self->texts.items[self->texts.count - 1],
        .is_unplugged = !(one->ifa_flags & IFF_RUNNING),
        .is_login = is_login(address),
        .is_vpn = one->ifa_flags & IFF_POINTOPOINT,
    };
}

static void list_interfaces(struct interfaces *self)
{
    struct ifaddrs *all = NULL;
    int choices = 0;

    getifaddrs(&all);
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        if (!(one->ifa_flags & IFF_UP) || ip_of(one->ifa_addr).size == 0)
            continue;
        add(self, one);
        choices += !(one->ifa_flags & IFF_LOOPBACK);
    }
    if (all)
        freeifaddrs(all);
    for (int i = 0; i < self->network.interface_count; i++) {
        struct interface *one = &self->network.interfaces[i];

        if (strcmp(one->name, "lo") == 0 || (choices == 1 && !one->is_vpn))
            continue;
        inspect(one);
        /* Where even loopback fails the test, it says nothing about this interface. */
        one->drops_own = !one->is_unplugged && drops_own(one->address) && !drops_own("127.0.0.1");
    }
    list_rdma_ports(&self->network.rdma_ports);
}

static void forget(struct interfaces *self)
{
    free(self->network.interfaces);
    strv_clear(&self->network.rdma_ports);
    strv_clear(&self->texts);
    self->network = (struct host_network){.stack = self->network.stack};
}

static void on_settled(int fd, short what, void *owner)
{
    struct interfaces *self = owner;

    (void)fd, (void)what;
    forget(self);
    list_interfaces(self);
    wire_send_message(self->channel, 0,
                      &(struct message){.type = MSG_HEARTBEAT, .heartbeat.network = self->network});
}

static void on_change(int fd, short what, void *owner)
{
    struct interfaces *self = owner;

    (void)what;
    recv(fd, NULL, 0, MSG_TRUNC);
    if (!evtimer_pending(self->timer, NULL))
        timer_start(self->timer, SECONDS_TO_SETTLE);
}

/* Returns NULL if the kernel will not report changes. The first list is then never updated. */
static struct event *watch_changes(struct event_base *base, struct interfaces *self)
{
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups =
                                     RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

    if (fd >= 0 && bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0)
        return watch_readable(base, fd, on_change, self);
    if (fd >= 0)
        close(fd);
    return NULL;
}

struct interfaces *interfaces_create(struct event_base *base, struct wire *channel, char *stack)
{
    struct interfaces *self = xmalloc(sizeof *self);

    *self = (struct interfaces){.network.stack = stack, .channel = channel};
    self->timer = timer_new(base, on_settled, self);
    self->changes = watch_changes(base, self);
    list_interfaces(self);
    return self;
}

void interfaces_free(struct interfaces *self)
{
    watch_close(self->changes);
    event_free(self->timer);
    forget(self);
    free((char *)self->network.stack);
    free(self);
}
