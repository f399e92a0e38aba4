#include "util/network/subnet.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "util/strv.h"

bool subnet_parse(const char *text, struct subnet *subnet)
{
    const char *slash = strchrnul(text, '/');
    bool is_six = strchr(text, ':');
    char address[INET6_ADDRSTRLEN];

    *subnet = (struct subnet){is_six ? AF_INET6 : AF_INET, is_six ? 128 : 32, {0}};
    if (slash - text >= (int)sizeof address)
        return false;
    snprintf(address, sizeof address, "%.*s", (int)(slash - text), text);
    return inet_pton(subnet->family, address, subnet->address) == 1 &&
           (*slash == '\0' || parse_int(slash + 1, 0, subnet->bits, &subnet->bits));
}

static struct subnet masked(struct subnet subnet, int bits)
{
    for (int i = bits / 8; i < (int)sizeof subnet.address; i++)
        subnet.address[i] &= i == bits / 8 ? 0xff00 >> bits % 8 : 0;
    return subnet;
}

bool subnet_contains(const struct subnet *subnet, const struct subnet *member)
{
    struct subnet one = masked(*subnet, subnet->bits), other = masked(*member, subnet->bits);

    return one.family == other.family && !memcmp(one.address, other.address, sizeof one.address);
}

bool subnet_is_loopback(const struct subnet *subnet)
{
    if (subnet->family == AF_INET)
        return subnet->address[0] == IN_LOOPBACKNET;
    return memcmp(subnet->address, &in6addr_loopback, sizeof subnet->address) == 0;
}

struct in6_addr subnet_mapped(const struct subnet *subnet)
{
    struct in6_addr out = {.s6_addr = {[10] = 0xff, 0xff}};

    if (subnet->family == AF_INET)
        memcpy(&out.s6_addr32[3], subnet->address, sizeof(struct in_addr));
    else
        memcpy(&out, subnet->address, sizeof out);
    return out;
}

struct subnet subnet_from_mapped(const struct in6_addr *address)
{
    bool is_four = IN6_IS_ADDR_V4MAPPED(address);
    struct subnet out = {is_four ? AF_INET : AF_INET6, is_four ? 32 : 128, {0}};

    memcpy(out.address, &address->s6_addr32[is_four ? 3 : 0], (size_t)out.bits / 8);
    return out;
}

socklen_t subnet_to_socket(const struct subnet *subnet, int port, struct sockaddr_storage *out)
{
    struct in6_addr mapped = subnet_mapped(subnet);
    struct sockaddr_in four = {AF_INET, htons((uint16_t)port), {mapped.s6_addr32[3]}, {0}};
    struct sockaddr_in6 six = {AF_INET6, four.sin_port, .sin6_addr = mapped};
    socklen_t size = subnet->family == AF_INET ? sizeof four : sizeof six;

    memcpy(out, subnet->family == AF_INET ? (void *)&four : &six, size);
    return size;
}

struct subnet subnet_from_socket(const struct sockaddr_storage *address)
{
    struct subnet four = {AF_INET, 32, {0}};

    if (address->ss_family == AF_INET6)
        return subnet_from_mapped(&((const struct sockaddr_in6 *)address)->sin6_addr);
    memcpy(four.address, &((const struct sockaddr_in *)address)->sin_addr, sizeof(struct in_addr));
    return four;
}

struct subnet_text subnet_address(const struct subnet *subnet)
{
    struct subnet_text out = {""};

    inet_ntop(subnet->family, subnet->address, out.text, sizeof out.text);
    return out;
}

struct subnet_text subnet_network(const struct subnet *subnet)
{
    struct subnet network = masked(*subnet, subnet->bits);
    struct subnet_text out = subnet_address(&network);
    size_t size = strlen(out.text);

    snprintf(out.text + size, sizeof out.text - size, "/%d", subnet->bits);
    return out;
}
