/* Text as the mapper's parsers read it: lines of words, less comments and blank lines. */
#ifndef MUSTER_MAPPER_HOSTS_LINES_H
#define MUSTER_MAPPER_HOSTS_LINES_H

#include <stdbool.h>
#include <stddef.h>

#include "util/error.h"
#include "util/strv.h"

struct source {
    const char *text;
    size_t size;
    const char *label; /* a file's path, or an option */
    bool is_list;      /* commas outside brackets end lines too, and errors have no line number */
};

/* Takes one line, which has at least one word. "a = b" arrives as the one word "a=b". */
typedef int line_reader(void *context, const struct strv *words, struct error *err);

/* Stops at the first failure, and puts the label and line number before its reason. */
int read_lines(const struct source *source, line_reader *reader, void *context, struct error *err);

/* Copies the start of a word for an error to quote, with the bytes that would not show escaped. */
struct shown {
    char text[96];
};

struct shown show_word(const char *word);

#endif
