/* What the HNP, a daemon and the library in its ranks agree on under --network ssh.
 *
 * Each host has a number, and ranks see an address made of it, which no real network uses. In the
 * kernel, that address is a loopback one that differs only in its first byte. So the library can
 * translate either way without a table. Addresses and ports are in the host's byte order. */
#ifndef MUSTER_UTIL_NETWORK_TUNNEL_H
#define MUSTER_UTIL_NETWORK_TUNNEL_H

#include <stdbool.h>
#include <stdint.h>

#define TUNNEL_SHOWN 0xf0f00000U /* 240.240.0.0 */
#define TUNNEL_REAL 0x7ff00000U  /* 127.240.0.0 */
#define TUNNEL_MASK 0xfffe0000U

#define TUNNEL_INTERFACE "lo" /* every host has it, also in /sys, where UCX looks */
#define TUNNEL_ADDRESS_VARIABLE "MUSTER_ADDRESS"
#define TUNNEL_SOCKET_VARIABLE "MUSTER_TUNNEL"

/* The first and smallest window of a pair of hosts, for all their connections together. */
enum {
    TUNNEL_FIRST_HOST_WINDOW = 16 << 10
};

/* The number of the host that has `address` in one of those two networks; 0 for none. */
static inline uint32_t tunnel_host(uint32_t network, uint32_t address)
{
    return (address & TUNNEL_MASK) == network ? address & ~TUNNEL_MASK : 0;
}

static inline bool tunnel_is_host(int number)
{
    return number > 0 && !((uint32_t)number & TUNNEL_MASK);
}

/* A rank makes one request on each connection to its daemon, and waits until that is closed. */
struct tunnel_request {
    enum {
        TUNNEL_LISTEN,
        TUNNEL_CONNECT
    } kind;
    uint32_t address, port;
    uint32_t inode; /* of the listening socket */
};

/* The answer to TUNNEL_CONNECT. If the daemon closes without one, the rank connects directly. */
struct tunnel_answer {
    int error;
    uint32_t address, port; /* to connect to instead */
};

#endif
