/* Expands %r and the like in an output line's tag or an output file's name; see muster-io(7). */
#ifndef MUSTER_CLI_PATTERN_H
#define MUSTER_CLI_PATTERN_H

#include "transport/protocol/frame.h"
#include "util/error.h"

/* Where output comes from. */
struct output_source {
    enum frame_kind stream;
    int job, rank;
};

/* Refuses an escape that pattern_expand() does not know. */
int pattern_check(const char *pattern, struct error *err);

/* The caller frees both results. */
char *pattern_expand(const char *pattern, struct output_source source);
char *pattern_quote(const char *text); /* the pattern that expands to `text` */

#endif
