/* Shows ssh's prompts (passwords, passphrases, host keys) to the user, one at a time, on the
 * terminal or through SSH_ASKPASS. Of the answers it keeps only passphrases, until it is freed. */
#ifndef MUSTER_CLIENT_PROMPT_H
#define MUSTER_CLIENT_PROMPT_H

#include <stdbool.h>

#include <event2/event.h>

#include "transport/protocol/message.h"

bool prompt_is_possible(void);

/* `text` is NULL if the user declined, and is valid during the call. */
typedef void prompt_handler(void *owner, const char *text);

struct prompt *prompt_new(struct event_base *base, prompt_handler *handler, void *owner);
void prompt_free(struct prompt *prompt); /* restores the terminal; accepts NULL */

/* The handler is called once, perhaps inside this call. Nothing else may be asked until then. */
void prompt_ask(struct prompt *prompt, const struct ask_message *question);

#endif
