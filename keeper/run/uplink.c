#include "keeper/run/uplink.h"

#include <limits.h>
#include <stdlib.h>

#include "util/alloc.h"

struct uplink_request {
    TAILQ_ENTRY(uplink_request) siblings;
    int id;
    reply_handler *handle;
    void *owner;
};

void uplink_init(struct uplink *uplink, struct wire *wire, int run)
{
    *uplink = (struct uplink){.wire = wire, .run = run};
    TAILQ_INIT(&uplink->requests);
}

void uplink_close(struct uplink *uplink)
{
    wire_close(uplink->wire);
    uplink->wire = NULL;
    uplink_cancel(uplink, NULL);
}

void uplink_send(struct uplink *uplink, const struct message *message)
{
    if (uplink->wire)
        wire_send_message(uplink->wire, uplink->run, message);
}

void uplink_send_output(struct uplink *uplink, enum frame_kind kind, struct sender from,
                        struct bytes data)
{
    if (uplink->wire)
        wire_send(uplink->wire, &(struct frame){.kind = kind,
                                                .run = uplink->run,
                                                .job = from.job,
                                                .rank = from.rank,
                                                .data = data});
}

void uplink_send_packet(struct uplink *uplink, const struct packet *packet)
{
    struct packet_head head;
    struct frame frame = packet_to_frame(packet, &head);

    frame.run = uplink->run;
    if (uplink->wire)
        wire_send(uplink->wire, &frame);
}

void uplink_answer(struct uplink *uplink, int id, enum reply_status status, const char *text)
{
    struct message reply = {.type = MSG_REPLY, .id = id, .reply = {.status = status, .text = text}};

    uplink_send(uplink, &reply);
}

void uplink_ask(struct uplink *uplink, struct message *message, reply_handler *handle, void *owner)
{
    struct uplink_request *request = xmalloc(sizeof *request);

    message->id = uplink->last_id = uplink->last_id % INT_MAX + 1;
    *request = (struct uplink_request){.id = message->id, .handle = handle, .owner = owner};
    TAILQ_INSERT_TAIL(&uplink->requests, request, siblings);
    uplink_send(uplink, message);
}

/* A NULL owner stands for all. */
void uplink_cancel(struct uplink *uplink, const void *owner)
{
    EACH (request, &uplink->requests) {
        if (owner == NULL || request->owner == owner) {
            TAILQ_REMOVE(&uplink->requests, request, siblings);
            free(request);
        }
    }
}

void uplink_take_reply(struct uplink *uplink, const struct message *reply)
{
    EACH (request, &uplink->requests) {
        if (request->id == reply->id) {
            TAILQ_REMOVE(&uplink->requests, request, siblings);
            request->handle(request->owner, reply);
            free(request);
            return;
        }
    }
}
