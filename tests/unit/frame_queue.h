/* Frames on their way from one end of a test to the other. */
#ifndef MUSTER_TESTS_UNIT_FRAME_QUEUE_H
#define MUSTER_TESTS_UNIT_FRAME_QUEUE_H

#include <stdlib.h>
#include <string.h>

#include "transport/protocol/peer.h"
#include "util/alloc.h"

struct frame_queue {
    struct frame *frames; /* which own their bytes */
    int count;
};

/* As a peer's `send`, with the queue as the owner. */
static inline void queue_add(void *owner, struct frame *frame)
{
    struct frame_queue *queue = owner;
    struct frame *copy = APPEND(queue->frames, queue->count);

    *copy = *frame;
    copy->head.start = xmemdup(frame->head.start, frame->head.size);
    copy->data.start = xmemdup(frame->data.start, frame->data.size);
}

/* Pass the result to frame_free(). */
static inline struct frame queue_take(struct frame_queue *queue, int index)
{
    struct frame frame = queue->frames[index];

    memmove(queue->frames + index, queue->frames + index + 1,
            (size_t)(--queue->count - index) * sizeof frame);
    return frame;
}

static inline void frame_free(struct frame frame)
{
    free((char *)frame.head.start);
    free((char *)frame.data.start);
}

static inline void queue_clear(struct frame_queue *queue)
{
    while (queue->count)
        frame_free(queue->frames[--queue->count]);
    free(queue->frames);
    queue->frames = NULL;
}

#endif
