/* Splits hostfiles, rankfiles and lists into lines of words, without comments or blank lines. */
#ifndef MUSTER_MAPPER_HOSTS_LINES_H
#define MUSTER_MAPPER_HOSTS_LINES_H

#include <stddef.h>

#include "util/error.h"
#include "util/strv.h"

struct line_source {
    const char *text;
    size_t size;
    const char *label; /* a file's path, or an option */
    bool is_list;      /* commas outside brackets end lines too, and errors have no line number */
};

/* Takes one line, which has at least one word. "a = b" arrives as the one word "a=b". */
typedef int line_reader(void *context, const struct strv *words, struct error *err);

/* Stops at the first failure, and puts the label and line number before its reason. */
int read_lines(const struct line_source *source, line_reader *reader, void *context,
               struct error *err);

size_t bom_size(const char *text); /* of a UTF-8 byte order mark at its start, or 0 */

/* The text after "KEY=", in any case, or NULL. */
char *value_of(const char *word, const char *key);

/* Copies the start of a word for an error to quote, with the bytes that would not show escaped. */
struct shown_word {
    char text[96];
};

struct shown_word show_word(const char *word);

#endif
