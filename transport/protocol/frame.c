#include "transport/protocol/frame.h"

#include <stdint.h>

#include "util/limits.h"

static void put_number(unsigned char *at, int size, uint32_t number)
{
    for (int i = size - 1; i >= 0; i--, number >>= 8)
        at[i] = (unsigned char)number;
}

static uint32_t get_number(const unsigned char *at, int size)
{
    uint32_t number = 0;

    for (int i = 0; i < size; i++)
        number = number << 8 | at[i];
    return number;
}

void frame_write_header(const struct frame *frame, unsigned char header[FRAME_HEADER_SIZE])
{
    put_number(header, 1, frame->kind);
    put_number(header + 1, 1, frame->in_order);
    put_number(header + 2, 2, (uint32_t)frame->job);
    put_number(header + 4, 4, (uint32_t)frame->run);
    put_number(header + 8, 4, (uint32_t)frame->rank);
    put_number(header + 12, 4, (uint32_t)frame->head.size);
    put_number(header + 16, 4, (uint32_t)frame->data.size);
}

int frame_read_header(const unsigned char header[FRAME_HEADER_SIZE], struct frame *frame,
                      struct error *err)
{
    if (header[0] > FRAME_MESSAGE || header[1] > 1)
        return fail(err, "it sent bytes that are not a frame");
    *frame = (struct frame){
        .kind = header[0],
        .in_order = header[1],
        .job = (int)get_number(header + 2, 2),
        .run = (int)get_number(header + 4, 4),
        .rank = (int)get_number(header + 8, 4),
        .head.size = get_number(header + 12, 4),
        .data.size = get_number(header + 16, 4),
    };
    if (frame->head.size > LIMIT_FRAME_BYTES ||
        frame->data.size > LIMIT_FRAME_BYTES - frame->head.size)
        return fail(err, "it sent a frame of more than %d MiB", LIMIT_FRAME_BYTES >> 20);
    return 0;
}
