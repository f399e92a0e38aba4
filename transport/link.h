/* A link starts muster's daemon on a host and carries frames to and from it: through one channel,
 * or with --reconnect through one after another. Nothing blocks the caller's loop. */
#ifndef MUSTER_TRANSPORT_LINK_H
#define MUSTER_TRANSPORT_LINK_H

#include "transport/connect/connector.h"
#include "transport/protocol/message.h"
#include "transport/remote/target.h"

/* Handlers run from the loop, never inside a link_* call, and may close the link. */
struct link_handler {
    void (*frame)(void *owner, const struct frame *frame); /* the first is the daemon's hello */
    /* The last call: the link failed to come up, or was lost. `why` gives the cause and the fix,
     * without the host's name in front. */
    void (*closed)(void *owner, const char *why);
    /* The login waits for link_answer(), with no timeout. `question` is valid during the call. */
    void (*asked)(void *owner, const struct ask_message *question);
    /* With --reconnect: the link broke for the reason `why`, or with NULL has been restored. Frames
     * can be sent meanwhile, and none is lost. This handler must not close the link. */
    void (*interrupted)(void *owner, const char *why);
};

struct link *link_open(struct connector *connector, const struct link_target *target,
                       const struct link_handler *handler, void *owner);

void link_answer(struct link *link, const char *text); /* NULL declines, and fails the link */

/* Only once the first frame has come. */
void link_send(struct link *link, const struct frame *frame);
double link_last_heard(const struct link *link); /* by clock_seconds() */

/* Logs in again at once. Returns false without --reconnect, or if the link was never up. */
bool link_reconnect(struct link *link, const char *why);

const char *link_kind(const struct link *link);   /* "libssh2", "ssh", "agent", "slurm", "local" */
const char *link_reason(const struct link *link); /* why that kind, in a few words */

/* If the link fell back from srun to another route, the first call says why. Otherwise NULL. */
const char *link_take_slurm_error(struct link *link);

/* Frees the link at any stage, without waiting. The daemon sees the end of its input. */
void link_close(struct link *link);

#endif
