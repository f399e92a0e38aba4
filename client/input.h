/* Reads the user's stdin off the event loop, and never further than it has been allowed to.
 * For a run that may restart, it keeps what it has read, so that every attempt gets the same. */
#ifndef MUSTER_CLIENT_INPUT_H
#define MUSTER_CLIENT_INPUT_H

#include <event2/event.h>

#include "transport/protocol/frame.h"
#include "util/error.h"

/* Called from the loop. Empty `data` is the last call; `error` is then 0 or an errno. */
typedef void input_handler(void *owner, struct bytes data, int error);

struct client_input *input_new(struct event_base *base, bool keeps, input_handler *handler,
                               void *owner);
void input_allow(struct client_input *input, int bytes);

/* Goes back to the first byte, with nothing allowed. Only for one that `keeps`. */
int input_rewind(struct client_input *input, struct error *err);

/* Leaves a terminal alone while the user answers a question on it. Accepts NULL. */
void input_pause(struct client_input *input, bool paused);
void input_free(struct client_input *input); /* accepts NULL */

#endif
