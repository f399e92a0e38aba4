/* Reads the user's stdin off the event loop, and never further than its stream has credit.
 * For a run that may restart, it keeps what it has read, so that every attempt gets the same. */
#ifndef MUSTER_CLIENT_INPUT_H
#define MUSTER_CLIENT_INPUT_H

#include <event2/event.h>

#include "transport/protocol/stream.h"

/* Called from the loop with the errno of a failed read. */
typedef void input_failure_handler(void *owner, int error);

/* Borrows `stream`, and writes stdin and its end to it. */
struct client_input *input_new(struct event_base *base, struct stream *stream, bool keeps,
                               input_failure_handler *failed, void *owner);
void input_take_credit(struct client_input *input); /* call it when the stream has got more */

/* Goes back to the first byte, for a stream that was opened anew. Only for one that `keeps`. */
int input_rewind(struct client_input *input, struct error *err);

/* Leaves a terminal alone while the user answers a question on it. Accepts NULL. */
void input_pause(struct client_input *input, bool paused);
void input_free(struct client_input *input); /* accepts NULL */

#endif
