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
    /* Takes `stream`, from which `rest` has been read already. */
    void (*ready)(void *owner, int stream, struct bytes rest);
    void (*ended)(void *owner, const char *why); /* the last call */
    void (*asked)(void *owner, const struct ask_message *question);
};

/* With `shuns_master`, ssh does not share a ControlMaster's connection. */
struct channel *channel_open(struct connector *connector, const struct link_target *target,
                             bool shuns_master, const struct channel_handler *handler, void *owner);

bool channel_wants_key(const struct channel *channel); /* its daemon waits for a struct link_key */
void channel_confirm(struct channel *channel);         /* it has spoken, which stops the timeout */

/* A host gives up on a login that this process has left waiting, as when it was stopped. If that
 * may have happened, this logs in anew and returns true: the owner drops the stream, and gets
 * another. */
bool channel_retry_if_stale(struct channel *channel);

/* The stream has ended, and the handler is to hear why. `why` is what the owner knows, or NULL. */
void channel_explain_end(struct channel *channel, const char *why);

/* As in link.h. */
void channel_answer(struct channel *channel, const char *text);
const char *channel_kind(const struct channel *channel);
const char *channel_reason(const struct channel *channel);
const char *channel_take_slurm_error(struct channel *channel);

void channel_close(struct channel *channel); /* at any stage, without waiting; accepts NULL */

#endif
