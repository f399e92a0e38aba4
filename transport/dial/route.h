/* The ways to reach a host, which of them a target gets first, and the command for each. */
#ifndef MUSTER_TRANSPORT_DIAL_ROUTE_H
#define MUSTER_TRANSPORT_DIAL_ROUTE_H

#include "transport/dial/child.h"
#include "transport/dial/script.h"
#include "transport/link.h"
#include "transport/ssh/access.h"

enum route {
    ROUTE_LOCAL,
    ROUTE_LIBSSH2,
    ROUTE_SSH,
    ROUTE_AGENT,
    ROUTE_SLURM,
};

const char *route_name(enum route route);
enum route route_choose(const struct link_settings *settings, const struct link_target *target,
                        const char **reason);

/* Adds the user's own words for ssh or the agent: all but the program's name. */
void route_user_options(const struct link_settings *settings, struct strv *options);

/* The caller clears each command. */
struct command command_for_daemon(void);
struct command command_for_slurm(const struct link_target *target, const struct script *script);
struct command command_for_agent(const struct link_settings *settings,
                                 const struct link_target *target, const struct script *script);
struct command command_for_ssh(const struct link_settings *settings,
                               const struct link_target *target, const struct ssh_access *access,
                               const struct script *script);

/* `ssh -G`, which prints the settings for a host. */
struct command command_for_query(const struct link_settings *settings,
                                 const struct link_target *target);

#endif
