/* Carries the OpenSSH client's questions (passphrase, password, new host key) to the link that runs
 * it. muster is ssh's SSH_ASKPASS program, and in that role passes the question through a socket.
 */
#ifndef MUSTER_TRANSPORT_CONNECT_ASKPASS_H
#define MUSTER_TRANSPORT_CONNECT_ASKPASS_H

#include <stdbool.h>

#include <event2/event.h>

#include "transport/protocol/message.h"
#include "util/strv.h"

struct askpass;

/* The question is valid during the call. A new one comes only when ssh is done with the last. */
typedef void askpass_handler(void *owner, const struct ask_message *question);

/* Returns NULL if the socket cannot be opened. */
struct askpass *askpass_open(struct event_base *base, askpass_handler *handler, void *owner);
void askpass_close(struct askpass *askpass); /* accepts NULL */
void askpass_add_variables(const struct askpass *askpass, struct strv *env);
void askpass_answer(struct askpass *askpass, const char *text);

/* Whether ssh started this process as its SSH_ASKPASS, and the main function for that case. */
bool askpass_is_wanted(int argc, char *const *argv);
int askpass_main(const char *prompt);

#endif
