/* One client's connection to the HNP, from its request until it has read its exit status. */
#ifndef MUSTER_HNP_SERVER_SESSION_H
#define MUSTER_HNP_SERVER_SESSION_H

#include <sys/queue.h>

#include "hnp/core/head.h"

/* Owns the sessions. Each frees itself once its run is over and its client gone. */
struct sessions {
    struct event_base *base;
    struct head *head;
    LIST_HEAD(, session) all;
};

void sessions_init(struct sessions *sessions, struct event_base *base, struct head *head);

/* Gives the clients a moment to take what is queued for them. No run may be left. */
void sessions_close(struct sessions *sessions);

/* Takes `fd`. A client that may not submit can only ask for the status. */
struct session *session_open(struct sessions *sessions, int fd, bool may_submit);

/* Starts the run without waiting for MSG_SUBMIT. Borrows `options`. */
void session_begin(struct session *session, const struct options *options);

/* For struct head_io, whose clients are sessions. */
void session_tell(void *client, const struct frame *frame);
void session_finish(void *client, int status);

#endif
