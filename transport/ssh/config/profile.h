/* The settings that ssh would use for a group of hosts: its defaults, or what `ssh -G` printed.
 * A profile owns its contents. No I/O. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_PROFILE_H
#define MUSTER_TRANSPORT_SSH_CONFIG_PROFILE_H

#include "transport/ssh/config/algorithms.h"

struct ssh_profile {
    char *user;
    char *hostname; /* NULL for each host's own name */
    int port, family, attempts;
    char *host_key_alias;
    char *jump;  /* the first ProxyJump host */
    char *agent; /* IdentityAgent */
    bool identities_only, has_proxy, shares_connection;
    struct strv identity_files, known_hosts_files;
    char *lists[LIST_COUNT];
    const char *needs_openssh; /* a keyword that only OpenSSH can obey, or NULL */
    struct strv overrides;     /* ssh options that cancel settings that would break a link */
};

struct ssh_profile *profile_default(const char *user, int port, const char *const *lists);
struct ssh_profile *profile_parse(const char *printed, bool for_one_host);
void profile_free(void *ssh_profile); /* fits table_clear() */

#endif
