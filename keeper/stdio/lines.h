/* Cuts one stream of bytes at line ends, so that the lines of different ranks never mix. No I/O. To
 * initialize one, set `emit` and `owner` and zero the rest. It holds memory only while a line is
 * unfinished. */
#ifndef MUSTER_KEEPER_STDIO_LINES_H
#define MUSTER_KEEPER_STDIO_LINES_H

#include "transport/protocol/frame.h"

struct lines {
    void (*emit)(void *owner, struct bytes bytes);
    void *owner;
    size_t headroom; /* so many bytes before those that are fed may be overwritten */
    char *held;
    size_t held_size;
};

/* Emits all whole lines in one piece, and an unfinished one that is past LIMIT_OUTPUT_LINE. */
void lines_feed(struct lines *lines, struct bytes bytes);

/* Emits the unfinished line, if there is one. */
void lines_flush(struct lines *lines);

#endif
