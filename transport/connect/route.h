/* Chooses how to reach a host (locally, libssh2, ssh, a launch agent or srun), and builds the
 * command line for each way. */
#ifndef MUSTER_TRANSPORT_CONNECT_ROUTE_H
#define MUSTER_TRANSPORT_CONNECT_ROUTE_H

#include "transport/bootstrap/script.h"
#include "transport/connect/askpass.h"
#include "transport/connect/child.h"
#include "transport/connect/settings.h"
#include "transport/connect/slurm_job.h"
#include "transport/remote/target.h"
#include "transport/ssh/config/access.h"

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

/* Whether muster runs in a Slurm job, and no option chooses a launcher, so that srun is tried. */
bool route_prefers_slurm(const struct link_settings *settings);
bool route_reconnects(enum route route, const struct link_settings *settings);

/* Adds the user's own words for ssh or the agent: all but the program's name. */
void route_user_options(const struct link_settings *settings, struct strv *options);

/* Each of these commands is for backend_spawn(), which frees its contents. */
struct child_command command_for_daemon(const struct link_settings *settings);
struct child_command command_for_slurm(const struct link_target *target,
                                       const struct slurm_grant *grant, /* NULL if not known */
                                       const struct script *script);
struct child_command command_for_agent(const struct link_settings *settings,
                                       const struct link_target *target,
                                       const struct script *script);
struct child_command
command_for_ssh(const struct link_settings *settings, const struct link_target *target,
                const struct ssh_access *access, const struct script *script,
                const struct askpass *askpass /* NULL if nobody can be asked */,
                bool avoids_master);

/* Prints what slurm_job_learn() reads. */
struct child_command command_for_scontrol(void);

/* `ssh -G`, which prints the settings for a host. */
struct child_command command_for_query(const struct link_settings *settings,
                                       const struct link_target *target);

#endif
