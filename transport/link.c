/* A link is a dial, which brings the daemon up, and then a wire. */
#include "transport/link.h"

#include <stdlib.h>

#include "transport/dial/dial.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/os/clock.h"

struct linker {
    struct event_base *base;
    struct dialer *dialer;
};

struct link {
    struct event_base *base;
    const struct link_handler *handler;
    void *owner;
    struct dial *dial;
    struct wire *wire;
};

struct linker *linker_create(struct event_base *base, const struct link_settings *settings)
{
    struct linker linker = {base, dialer_create(base, settings)};

    return xmemdup(&linker, sizeof linker);
}

void linker_free(struct linker *linker)
{
    if (linker)
        dialer_free(linker->dialer);
    free(linker);
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct link *link = owner;

    link->handler->frame(link->owner, frame);
}

static void on_wire_closed(void *owner, const char *why)
{
    struct link *link = owner;

    dial_lost(link->dial, why);
}

static void on_up(void *owner, int stream, struct bytes rest)
{
    static const struct wire_handler handler = {on_frame, on_wire_closed};
    struct link *link = owner;

    link->wire = wire_open(link->base, stream, stream, &handler, link);
    wire_unread(link->wire, rest);
}

static void on_ended(void *owner, const char *why)
{
    struct link *link = owner;

    link->handler->closed(link->owner, why);
}

struct link *link_open(struct linker *linker, const struct link_target *target,
                       const struct link_handler *handler, void *owner)
{
    static const struct dial_handler dial_handler = {on_up, on_ended};
    struct link *link = xmalloc(sizeof *link);

    *link = (struct link){.base = linker->base, .handler = handler, .owner = owner};
    link->dial = dial_start(linker->dialer, target, &dial_handler, link);
    return link;
}

void link_send(struct link *link, const struct frame *frame)
{
    wire_send(link->wire, frame);
}

double link_last_heard(const struct link *link)
{
    return link->wire ? wire_last_heard(link->wire) : clock_seconds();
}

const char *link_kind(const struct link *link)
{
    return dial_kind(link->dial);
}

const char *link_reason(const struct link *link)
{
    return dial_reason(link->dial);
}

void link_close(struct link *link)
{
    if (link == NULL)
        return;
    wire_close(link->wire);
    dial_free(link->dial);
    free(link);
}
