/* The end of a program's output, kept to explain its failure. A zeroed tail is empty. */
#ifndef MUSTER_TRANSPORT_REMOTE_TAIL_H
#define MUSTER_TRANSPORT_REMOTE_TAIL_H

#include <stddef.h>

#include "util/error.h"

struct tail {
    char *text;
    size_t size;
};

/* Control characters, which could drive a terminal, are replaced. */
void tail_add(struct tail *tail, const char *bytes, size_t size);
const char *tail_text(const struct tail *tail);
void tail_clear(struct tail *tail);

/* The last two lines of `text`, as one; empty if it has none. */
void last_lines(const char *text, struct error *words);

#endif
