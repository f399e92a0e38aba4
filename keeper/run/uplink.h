/* Sends messages to the HNP, the process that directs all hosts, and matches up its replies. */
#ifndef MUSTER_KEEPER_RUN_UPLINK_H
#define MUSTER_KEEPER_RUN_UPLINK_H

#include "transport/protocol/packet.h"
#include "transport/protocol/wire.h"
#include "util/list.h"

typedef void reply_handler(void *owner, const struct message *reply);

struct uplink {
    struct wire *wire; /* NULL once the daemon is gone; what is sent then is dropped */
    int run;           /* 0 addresses the daemon itself */
    int last_id;
    TAILQ_HEAD(, uplink_request) requests;
};

void uplink_init(struct uplink *uplink, struct wire *wire, int run);

/* Closes the wire and forgets all requests. Safe to repeat. */
void uplink_close(struct uplink *uplink);

void uplink_send(struct uplink *uplink, const struct message *message);
void uplink_send_output(struct uplink *uplink, enum frame_kind kind, struct sender from,
                        struct bytes data);
void uplink_send_packet(struct uplink *uplink, const struct packet *packet);

/* Answers the HNP's request `id` with nothing but a status and an optional text. */
void uplink_answer(struct uplink *uplink, int id, enum reply_status status, const char *text);

/* Gives the message an id and sends it. `handle` is called once, unless the owner cancels. */
void uplink_ask(struct uplink *uplink, struct message *message, reply_handler *handle, void *owner);
void uplink_cancel(struct uplink *uplink, const void *owner);
void uplink_take_reply(struct uplink *uplink, const struct message *reply);

#endif
