/* Reads the user's stdin on a thread, and never more than its stream has credit for. For a run that
 * may restart, it keeps what it has read, so that every attempt gets the same input. */
#ifndef MUSTER_CLIENT_INPUT_H
#define MUSTER_CLIENT_INPUT_H

#include <event2/event.h>

#include "transport/protocol/stream.h"

/* Called from the loop with the errno of a failed read. */
typedef void input_failure_handler(void *owner, int error);

/* Borrows `stream`, and writes stdin and then its end to it. `keeps` allows input_rewind(). */
struct client_input *input_new(struct event_base *base, struct stream *stream, bool keeps,
                               input_failure_handler *failed, void *owner);
void input_take_credit(struct client_input *input); /* call when the stream receives credit */

/* Starts again from the first byte, after the stream has been reopened. Fails if the input was too
 * large to keep and cannot be read again. */
int input_rewind(struct client_input *input, struct error *err);

/* While paused, a terminal is not read, so that the answer to a prompt cannot reach a rank. Accepts
 * NULL. */
void input_pause(struct client_input *input, bool paused);
void input_free(struct client_input *input); /* accepts NULL */

#endif
