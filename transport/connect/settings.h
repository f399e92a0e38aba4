/* The user's options for starting daemons on hosts: --launcher, --launch-agent and the like. */
#ifndef MUSTER_TRANSPORT_CONNECT_SETTINGS_H
#define MUSTER_TRANSPORT_CONNECT_SETTINGS_H

#include "util/strv.h"

enum launcher {
    LAUNCHER_AUTO,
    LAUNCHER_LIBSSH2,
    LAUNCHER_SSH,
    LAUNCHER_SLURM,
    LAUNCHER_LOCAL
};

struct link_settings {
    enum launcher launcher;
    struct strv agent;      /* the words of --launch-agent, if any */
    struct strv agent_args; /* further words for ssh or the agent */
    char *daemon_path;      /* an installed muster; NULL to send our own where it is lacking */
    double connect_timeout; /* seconds until the daemon must have spoken */
    double link_timeout;    /* seconds of outage that a link is to survive; 0 for any */
    double reconnect;       /* seconds for which a broken link is restored */
    bool is_detached;       /* the run will leave its terminal */
    int most_connecting;    /* 0 for no limit */
};

enum {
    LOGIN_SLACK_SECONDS = 3
};

/* How long a host waits for input from the HNP during a login. It is long enough that the HNP gives
 * up first, even if TCP backs off after an outage that the link should survive. */
static inline int login_wait_seconds(const struct link_settings *settings)
{
    double outage = settings->link_timeout > 0 ? settings->link_timeout : settings->connect_timeout;

    return (int)(settings->connect_timeout + 2 * outage) + 1 + LOGIN_SLACK_SECONDS;
}

#endif
