/* A run's keeper on one node, as the HNP sees it: opening, addressing and closing it. */
#ifndef MUSTER_HNP_CORE_POST_H
#define MUSTER_HNP_CORE_POST_H

#include "hnp/core/state.h"

/* The pointer lasts until the next call. */
struct seat *run_seat(struct run *run, const struct node *node);

struct post *post_find(const struct run *run, const struct node *node); /* NULL for none */

/* For `for (int at = 0; (post = post_next(run, &at));)`. The loop may close posts. */
struct post *post_next(const struct run *run, int *at);

/* Finds the post or starts a keeper for it. The node must be up. */
struct post *post_open(struct run *run, struct node *node);

/* The senders do nothing once the keeper has been told to end. */
void post_send(struct post *post, const struct message *message);
void post_send_frame(struct post *post, const struct frame *frame);
void posts_send(struct run *run, const struct message *message);

/* Sends the job's description, unless the post has had it. */
void post_introduce(struct post *post, const struct job *job);

/* Answers the request, if its asker is still there and has had no answer. */
void answer(struct asker *asker, struct reply_message reply, struct bytes data);
void answer_status(struct asker *asker, enum reply_status status, const char *text);

void post_end(struct post *post);

/* Frees the post, and drops or fails every request that involves it. */
void post_close(struct post *post);

#endif
