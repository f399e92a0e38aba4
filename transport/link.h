/* A link starts muster's daemon on a host and carries frames to and from it. Whether that happens
 * through libssh2, the OpenSSH client, another agent, srun or a local process is hidden here.
 * Nothing blocks the caller's loop. A linker holds what its links share, and outlives them. */
#ifndef MUSTER_TRANSPORT_LINK_H
#define MUSTER_TRANSPORT_LINK_H

#include <event2/event.h>

#include "transport/protocol/frame.h"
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
    int most_connecting;    /* 0 for no limit */
};

struct link_target {
    const char *name;
    const char *user; /* NULL for the default */
    int port;         /* 0 for the default */
};

/* Handlers run from the loop, never inside a link_* call, and may close the link. */
struct link_handler {
    void (*frame)(void *owner, const struct frame *frame); /* the first is the daemon's hello */
    /* The last call: the link failed to come up, or was lost. `why` gives the cause and the fix,
     * without the host's name in front. */
    void (*closed)(void *owner, const char *why);
};

struct linker;
struct link;

/* Borrows the settings. Costs next to nothing until a link needs ssh. */
struct linker *linker_create(struct event_base *base, const struct link_settings *settings);

/* All links must be closed. Waits briefly for their local processes, then kills them. */
void linker_free(struct linker *linker);

/* Whether the target is the machine and account that muster runs on. Resolves no name. */
bool link_target_is_here(const struct link_target *target);

struct link *link_open(struct linker *linker, const struct link_target *target,
                       const struct link_handler *handler, void *owner);

/* Only once the first frame has come. */
void link_send(struct link *link, const struct frame *frame);
double link_last_heard(const struct link *link); /* by clock_seconds() */

const char *link_kind(const struct link *link);   /* "libssh2", "ssh", "agent", "slurm", "local" */
const char *link_reason(const struct link *link); /* why that kind, in a few words */

/* At any stage, without waiting. The daemon sees the end of its input. */
void link_close(struct link *link);

#endif
