/* What the HNP, a daemon and the library in its ranks agree on in a job that has the tunnel.
 *
 * Each host has a number, and ranks see an address made of it, which no real network uses. In the
 * kernel, that address is a loopback one that differs only in its first byte. So the library can
 * translate either way without a table. Addresses and ports are in the host's byte order. */
#ifndef MUSTER_UTIL_NETWORK_TUNNEL_H
#define MUSTER_UTIL_NETWORK_TUNNEL_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#define TUNNEL_SHOWN 0xf0f00000U /* 240.240.0.0 */
#define TUNNEL_REAL 0x7ff00000U  /* 127.240.0.0 */
#define TUNNEL_MASK 0xfffe0000U

#define TUNNEL_INTERFACE "lo" /* every host has it, also in /sys, where UCX looks */
#define TUNNEL_ADDRESS_VARIABLE "MUSTER_ADDRESS"
#define TUNNEL_SOCKET_VARIABLE "MUSTER_TUNNEL"
#define TUNNEL_DIRECT_VARIABLE "MUSTER_DIRECT_IP" /* `direct_ip` of struct plan_message */

/* The first and smallest window of a pair of hosts, for all their connections together. */
enum {
    TUNNEL_FIRST_HOST_WINDOW = 16 << 10
};

/* The number of the host that has `address` in one of those two networks; 0 for none. */
static inline uint32_t tunnel_host(uint32_t network, uint32_t address)
{
    return (address & TUNNEL_MASK) == network ? address & ~TUNNEL_MASK : 0;
}

static inline struct sockaddr_in tunnel_endpoint(uint32_t address, uint32_t port)
{
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(address)}, {0}};
}

static inline bool tunnel_is_host(int number)
{
    return number > 0 && !((uint32_t)number & TUNNEL_MASK);
}

/* A rank connects to its daemon anew for each listen(), connect() or question. */
struct tunnel_request {
    enum {
        TUNNEL_LISTEN,
        TUNNEL_CONNECT,       /* answered once the far host has agreed or refused */
        TUNNEL_BEGIN_CONNECT, /* answered at once, with a listener that ignores SYNs until then */
        TUNNEL_SOURCE,        /* follows that: the rank has sent its SYN from this address */
        TUNNEL_IDENTIFY,      /* which host is `real`, if ranks reach it directly? */
    } kind;
    uint32_t address, port;
    uint32_t inode;      /* of the listening socket */
    uint32_t takes_ipv6; /* the connecting socket does */
    struct in6_addr real;
};

/* If the daemon closes without an answer, the address is none of the tunnel's. */
struct tunnel_answer {
    int error;
    uint32_t address, port; /* to connect to instead; for TUNNEL_IDENTIFY, the host's address */
    struct in6_addr real;   /* if `address` is 0: where to connect directly */
};

#endif
