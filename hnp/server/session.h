/* One client's connection to the HNP, from its request until it has read its exit status. */
#ifndef MUSTER_HNP_SERVER_SESSION_H
#define MUSTER_HNP_SERVER_SESSION_H

#include "cli/options.h"
#include "hnp/hnp.h"
#include "transport/protocol/wire.h"

/* Owns the sessions. Each is freed once its request is over and its client has disconnected. */
struct sessions {
    struct hnp *hnp;
    TAILQ_HEAD(, session) all;
};

void sessions_init(struct sessions *sessions, struct hnp *hnp);

void sessions_ignore_requests(struct sessions *sessions); /* once the HNP is freed */

/* Gives the clients a moment to take what is queued for them. No request may be left. */
void sessions_close(struct sessions *sessions);

/* Takes `wire`. A client that may not submit can only ask about the runs that exist. */
struct session *session_open(struct sessions *sessions, struct wire *wire, bool may_submit);

enum request_kind session_kind(const struct options *options); /* not for help or the version */

/* Submits the request without waiting for MSG_SUBMIT. Borrows `options`. */
void session_begin(struct session *session, const struct options *options);

/* For struct hnp_io, whose clients are sessions. */
void session_tell(void *client, const struct frame *frame);
void session_finish(void *client, int status);

#endif
