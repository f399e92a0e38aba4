#include "keeper/stdio/lines.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/limits.h"

static void hold(struct lines *lines, const char *start, size_t size)
{
    if (size == 0)
        return;
    lines->held = xreallocarray(lines->held, lines->held_size + size, 1);
    memcpy(lines->held + lines->held_size, start, size);
    lines->held_size += size;
}

static void forget_held(struct lines *lines)
{
    free(lines->held);
    lines->held = NULL;
    lines->held_size = 0;
}

void lines_feed(struct lines *lines, struct bytes bytes)
{
    const char *first = lines->held ? memchr(bytes.start, '\n', bytes.size) : NULL;

    if (first && lines->held_size <= lines->headroom) { /* one piece costs less than two */
        bytes.start = memcpy((char *)bytes.start - lines->held_size, lines->held, lines->held_size);
        bytes.size += lines->held_size;
        forget_held(lines);
    } else if (first) { /* only the end of the held line is copied */
        size_t size = (size_t)(first - bytes.start) + 1;

        hold(lines, bytes.start, size);
        lines_flush(lines);
        bytes = (struct bytes){first + 1, bytes.size - size};
    }
    const char *last = memrchr(bytes.start, '\n', bytes.size);
    size_t whole = last ? (size_t)(last - bytes.start) + 1 : 0;

    if (whole)
        lines->emit(lines->owner, (struct bytes){bytes.start, whole});
    hold(lines, bytes.start + whole, bytes.size - whole);
    if (lines->held_size > LIMIT_OUTPUT_LINE)
        lines_flush(lines);
}

void lines_flush(struct lines *lines)
{
    if (lines->held)
        lines->emit(lines->owner, (struct bytes){lines->held, lines->held_size});
    forget_held(lines);
}
