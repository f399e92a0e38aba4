#include "transport/remote/target.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "util/os/account.h"

static bool is_own_name(const char *name)
{
    char own[HOST_NAME_MAX + 1] = "";

    gethostname(own, HOST_NAME_MAX);
    if (strcasecmp(name, own) == 0 || strcasecmp(name, "localhost") == 0)
        return true;
    own[strcspn(own, ".")] = '\0';
    return strcasecmp(name, own) == 0;
}

static bool is_own_address(const char *name)
{
    int family = strchr(name, ':') ? AF_INET6 : AF_INET;
    struct in6_addr wanted;
    struct ifaddrs *list;
    bool found = false;

    if (inet_pton(family, name, &wanted) != 1 || getifaddrs(&list) < 0)
        return false;
    for (const struct ifaddrs *at = list; at && !found; at = at->ifa_next) {
        const struct sockaddr_in *v4 = (const void *)at->ifa_addr;
        const struct sockaddr_in6 *v6 = (const void *)at->ifa_addr;

        if (at->ifa_addr && at->ifa_addr->sa_family == family)
            found = family == AF_INET ? memcmp(&v4->sin_addr, &wanted, sizeof v4->sin_addr) == 0
                                      : IN6_ARE_ADDR_EQUAL(&v6->sin6_addr, &wanted);
    }
    freeifaddrs(list);
    return found;
}

bool link_target_is_here(const struct link_target *target)
{
    if (target->port || !(is_own_name(target->name) || is_own_address(target->name)))
        return false;
    if (target->user == NULL)
        return true;
    const struct passwd *account = account_own();

    return account && strcmp(account->pw_name, target->user) == 0;
}
