/* The input is a byte stream that arrives on a wire. */
#include <stdint.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "transport/protocol/wire.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct reading {
    size_t left;
    bool closed;
};

static void on_frame(void *argument, const struct frame *frame)
{
    struct reading *reading = argument;
    size_t size = FRAME_HEADER_SIZE + frame->head.size + frame->data.size;
    struct message message;
    struct error err;

    if (size > reading->left || reading->closed)
        abort();
    reading->left -= size;
    if (message_from_frame(frame, &message, &err) == 0)
        message_release(&message);
}

static void on_closed(void *argument, const char *why)
{
    struct reading *reading = argument;

    if ((why == NULL) != (reading->left == 0))
        abort();
    reading->closed = true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct event_base *base = event_base_new();
    struct reading reading = {size, false};
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
        abort();
    close(ends[1]);
    struct wire *wire = wire_open(base, ends[0], ends[0], &handler, &reading);
    wire_unread(wire, (struct bytes){(const char *)data, size});
    while (!reading.closed)
        event_base_loop(base, EVLOOP_ONCE);
    wire_close(wire);
    event_base_free(base);
    return 0;
}
