#include "keeper/run/uplink.h"

static void send_frame(void *owner, struct frame *frame)
{
    struct uplink *uplink = owner;

    frame->run = uplink->run;
    if (uplink->wire)
        wire_send(uplink->wire, frame);
}

void uplink_init(struct uplink *uplink, struct wire *wire, int run)
{
    *uplink =
        (struct uplink){{send_frame, uplink, .table = &uplink->calls}, .wire = wire, .run = run};
    call_table_init(&uplink->calls);
}

void uplink_close(struct uplink *uplink)
{
    wire_close(uplink->wire);
    uplink->wire = NULL;
}

void uplink_send(struct uplink *uplink, const struct message *message)
{
    peer_send(&uplink->hnp, message);
}

void uplink_answer(struct uplink *uplink, enum message_type type, int id, enum reply_status status,
                   const char *problem)
{
    struct message reply = message_reply(type, id);

    reply.status = status;
    reply.problem = problem;
    uplink_send(uplink, &reply);
}
