/* One login to a host that starts muster's daemon there, and gives the daemon's stdin and stdout as
 * a stream. Whether that happens through libssh2, the OpenSSH client, another agent, srun or a
 * local process is hidden here. Nothing blocks the caller's loop. */
#ifndef MUSTER_TRANSPORT_CHANNEL_H
#define MUSTER_TRANSPORT_CHANNEL_H

#include "transport/connect/connector.h"
#include "transport/protocol/message.h"
#include "transport/remote/target.h"

/* Handlers run from the loop, never inside a channel_* call, and may close the channel. */
struct channel_handler {
    /* The daemon has started. The owner must close `stream`; `rest` was already read from it. */
    void (*ready)(void *owner, int stream, struct bytes rest);
    void (*ended)(void *owner, const char *why); /* the last call */
    void (*asked)(void *owner, const struct ask_message *question);
};

/* Borrows the target's strings until channel_close(). With `avoids_master`, ssh does not use a
 * ControlMaster's connection. */
struct channel *channel_open(struct connector *connector, const struct link_target *target,
                             bool avoids_master, const struct channel_handler *handler,
                             void *owner);

bool channel_wants_key(const struct channel *channel); /* the daemon expects a struct link_key */
void channel_confirm(struct channel *channel); /* call at the first frame: ends the timeout */

/* A host abandons a login that this process leaves waiting too long, as when it is stopped. If that
 * may have happened, this logs in again and returns true. The owner must then close its stream, and
 * gets a new one through `ready`. */
bool channel_retry_if_stale(struct channel *channel);

/* Call this when the stream has ended. The channel finds the cause, and passes it to `ended`. `why`
 * is what the owner knows of the cause, or NULL. */
void channel_explain_end(struct channel *channel, const char *why);

/* These are the same as their namesakes in link.h. */
void channel_answer(struct channel *channel, const char *text);
const char *channel_kind(const struct channel *channel);
const char *channel_reason(const struct channel *channel);
const char *channel_take_slurm_error(struct channel *channel);

void channel_close(struct channel *channel); /* at any stage, without waiting; accepts NULL */

#endif
