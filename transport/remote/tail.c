#include "transport/remote/tail.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/strv.h"

enum {
    TAIL_BYTES = 4096
};

void tail_add(struct tail *tail, const char *bytes, size_t size)
{
    tail->text = xreallocarray(tail->text, tail->size + size + 1, 1);
    for (const char *at = bytes; at < bytes + size; at++)
        tail->text[tail->size++] = (char)(*at == '\r' ? '\n' : *at ? *at : ' ');
    tail->text[tail->size] = '\0';
    scrub_controls(tail->text + tail->size - size, ' ', "\n");
    if (tail->size > TAIL_BYTES) {
        memmove(tail->text, tail->text + tail->size - TAIL_BYTES, TAIL_BYTES + 1);
        tail->size = TAIL_BYTES;
    }
}

const char *tail_text(const struct tail *tail)
{
    return tail->text ? tail->text : "";
}

void tail_clear(struct tail *tail)
{
    free(tail->text);
    *tail = (struct tail){0};
}

void last_lines(const char *text, struct error *words)
{
    CLEANUP(strv_clear) struct strv lines = {0};

    strv_split(&lines, text, "\n");
    error_set(words, "%.200s%s%.300s", lines.count > 1 ? lines.items[lines.count - 2] : "",
              lines.count > 1 ? " / " : "", lines.count ? lines.items[lines.count - 1] : "");
}
