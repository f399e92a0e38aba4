/* The connection to the HNP (head node process), as a peer for calls and streams. In a keeper the
 * wire leads to the daemon, which relays; in the daemon it leads to the HNP. The uplink owns the
 * wire. */
#ifndef MUSTER_KEEPER_RUN_UPLINK_H
#define MUSTER_KEEPER_RUN_UPLINK_H

#include "transport/protocol/call.h"
#include "transport/protocol/stream.h"
#include "transport/protocol/wire.h"
#include "util/list.h"

/* Must not be moved or copied once initialized. Closing it does not fail its calls and streams: the
 * run then ends, and their owners cancel them as they are freed. */
struct uplink {
    struct peer hnp;
    struct call_table calls;
    struct wire *wire;    /* NULL once closed; whatever is sent then is dropped */
    int run;              /* 0 addresses the daemon itself */
    uint32_t last_stream; /* counts those that began at this end */
    int messages;         /* how many of the run's have come */
};

void uplink_init(struct uplink *uplink, struct wire *wire, int run);
void uplink_close(struct uplink *uplink); /* closes the wire; safe to repeat */

void uplink_send(struct uplink *uplink, const struct message *message);

/* Replies to one of the HNP's requests with no body. `problem` may be NULL. */
void uplink_answer(struct uplink *uplink, enum message_type type, int id, enum reply_status status,
                   const char *problem);

#endif
