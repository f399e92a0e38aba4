/* Parses and writes the few parts of libpmix's wire protocol that the proxy needs. The protocol is
 * not a public interface, so the parsers return false for what they do not understand. */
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

/* A client's first message. Its pointers lead into the bytes that it was parsed from. */
struct pmix_greeting {
    const char *security; /* the name of the security mode, such as "native" */
    struct bytes credential;
    struct member client;
};

/* Returns false unless `bytes` starts with the greeting of a client, as opposed to a PMIx tool. */
bool encoding_read_greeting(struct bytes bytes, struct pmix_greeting *greeting);

struct pmix_header {
    size_t size;  /* of the whole message */
    uint32_t tag; /* a reply has that of its request */
    int command;  /* meaningless in a reply */
};

/* Reads the header of the first message in `bytes`. Returns false if too little has arrived. */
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
