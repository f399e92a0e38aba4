/* The little that muster reads and writes of what a rank and libpmix say to each other. It is no
 * public interface, so a message that is not understood is reported as such, never guessed at. */
#ifndef MUSTER_KEEPER_PMIX_ENCODING_H
#define MUSTER_KEEPER_PMIX_ENCODING_H

#include <event2/buffer.h>

#include "transport/protocol/message.h"

enum {
    ENCODING_WELCOME_BYTES = 8 /* libpmix's answer to a greeting; messages follow it */
};

enum pmix_command {
    COMMAND_UNKNOWN = -1,
    COMMAND_DESCRIBE_OWN_JOB = 0,
    COMMAND_FENCE = 3,
    COMMAND_CONNECT = 10
};

/* It points into the bytes that it was read from. */
struct pmix_greeting {
    const char *security; /* the name of the mode */
    struct bytes credential;
    struct member client;
};

/* False unless the bytes start with a client's greeting. A tool's is none. */
bool encoding_read_greeting(struct bytes bytes, struct pmix_greeting *greeting);

struct pmix_header {
    size_t size;  /* of the whole message */
    uint32_t tag; /* a reply has that of its request */
    int command;  /* meaningless in a reply */
};

/* Of the message that starts `bytes`. False if too little of it has arrived. */
bool encoding_peek_header(struct evbuffer *bytes, struct pmix_header *header);

/* A fence or a connect. It points into its message; the caller frees `members`. */
struct pmix_collective {
    struct bytes message, directives;
    struct member *members;
    int member_count;
};

bool encoding_read_collective(struct bytes message, struct pmix_collective *collective);
bool encoding_has_directives(const struct pmix_collective *collective);
void encoding_write_collective(const struct pmix_collective *collective, struct evbuffer *out);

#endif
