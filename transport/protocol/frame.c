#include "transport/protocol/frame.h"

#include <arpa/inet.h>
#include <string.h>

#include "util/limits.h"

int frame_check_size(const struct frame *frame, struct error *err)
{
    if (frame->head.size > LIMIT_FRAME_BYTES ||
        frame->data.size > LIMIT_FRAME_BYTES - frame->head.size)
        return fail(err, "a frame of more than %d MiB", LIMIT_FRAME_BYTES >> 20);
    return 0;
}

void frame_write_header(const struct frame *frame, unsigned char header[FRAME_HEADER_SIZE])
{
    uint32_t words[] = {htonl(frame->kind << 24 | frame->in_order << 16 | (uint16_t)frame->job),
                        htonl(frame->run), htonl(frame->rank), htonl(frame->head.size),
                        htonl(frame->data.size)};

    memcpy(header, words, sizeof words);
}

int frame_read_header(const unsigned char header[FRAME_HEADER_SIZE], struct frame *frame,
                      struct error *err)
{
    uint32_t words[FRAME_HEADER_SIZE / sizeof(uint32_t)];

    if (header[0] >= FRAME_KIND_COUNT || header[1] > 1)
        return fail(err,
                    "it sent bytes that are not a frame; if a start-up file of the shell leaves "
                    "a program printing in the background, redirect its output");
    memcpy(words, header, sizeof words);
    *frame = (struct frame){
        .kind = header[0],
        .in_order = header[1],
        .job = (uint16_t)ntohl(words[0]),
        .run = (int)ntohl(words[1]),
        .rank = (int)ntohl(words[2]),
        .head.size = ntohl(words[3]),
        .data.size = ntohl(words[4]),
    };
    return frame_check_size(frame, err) < 0 ? fail(err, "it sent %s", err->text) : 0;
}
