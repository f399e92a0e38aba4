/* An IPv4 or IPv6 address with the length of its network's prefix, as in "10.1.0.7/24". */
#ifndef MUSTER_UTIL_NETWORK_SUBNET_H
#define MUSTER_UTIL_NETWORK_SUBNET_H

#include <netinet/in.h>
#include <stdbool.h>

struct subnet {
    int family, bits;
    unsigned char address[sizeof(struct in6_addr)];
};

struct subnet_text {
    char text[INET6_ADDRSTRLEN + 16];
};

/* An address without a length is a subnet of one. */
bool subnet_parse(const char *text, struct subnet *subnet);

/* Whether the address of `member` lies in `subnet`. */
bool subnet_contains(const struct subnet *subnet, const struct subnet *member);
bool subnet_is_loopback(const struct subnet *subnet);

/* To and from an IPv6 address, in which an IPv4 one is mapped. */
struct in6_addr subnet_mapped(const struct subnet *subnet);
struct subnet subnet_from_mapped(const struct in6_addr *address);

/* To and from an IP socket's address. The first returns the size of `out`. */
socklen_t subnet_to_socket(const struct subnet *subnet, int port, struct sockaddr_storage *out);
struct subnet subnet_from_socket(const struct sockaddr_storage *address);

struct subnet_text subnet_address(const struct subnet *subnet); /* "10.1.0.7" */
struct subnet_text subnet_network(const struct subnet *subnet); /* "10.1.0.0/24" */

#endif
