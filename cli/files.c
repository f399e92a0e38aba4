#include "cli/files.h"

#include <stdlib.h>
#include <string.h>

#include "mapper/hosts/lines.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/limits.h"

char *user_file_read(const char *cwd, const char *path, struct error *err)
{
    size_t size = 0;
    char *full = path_from(cwd, path), *text = file_read(full, LIMIT_FILE_BYTES + 1, &size);

    free(full);
    if (text == NULL)
        error_set(err, "cannot read %s: %m", path);
    else if (strlen(text) < size)
        error_set(err, "cannot read %s: it holds a NUL byte; save it as ASCII or UTF-8 text", path);
    else if (size > LIMIT_FILE_BYTES)
        error_set(err, "cannot read %s: it is larger than the limit of %d MiB", path,
                  LIMIT_FILE_BYTES >> 20);
    else
        return text;
    free(text);
    return NULL;
}

/* Text that was copied from a web page has no-break spaces, and files joined with cat have a byte
 * order mark on any line. */
static size_t blank_size(const char *at)
{
    return *at && strchr(" \t\f\v", *at) ? 1 : starts_with(at, "\xc2\xa0") ? 2 : bom_size(at);
}

const char *skip_blanks(const char *text)
{
    while (blank_size(text))
        text += blank_size(text);
    return text;
}

/* The size of a backslash and the line end after it, or 0. */
static int continuation(const char *at)
{
    return starts_with(at, "\\\n") ? 2 : starts_with(at, "\\\r\n") ? 3 : 0;
}

static bool is_escape(const char *at, char quote)
{
    if (at[0] != '\\' || at[1] == '\0' || quote == '\'')
        return false;
    return quote == '\0' || strchr("\"\\$`", at[1]);
}

static int copy_word(const char **text, FILE *out, struct error *err)
{
    const char *at = *text;
    char quote = '\0';

    for (; *at && !strchr(LINE_ENDS, *at) && (quote || !blank_size(at)); at++) {
        if (continuation(at) && quote != '\'')
            at += continuation(at) - 1;
        else if (is_escape(at, quote))
            fputc(*++at, out);
        else if (*at == quote)
            quote = '\0';
        else if (!quote && (*at == '"' || *at == '\''))
            quote = *at;
        else
            fputc(*at, out);
    }
    *text = at;
    return quote ? fail(err, "a %c is not closed; close it, or write \\%c", quote, quote) : 0;
}

static int add_word(const char **text, struct strv *words, struct error *err)
{
    struct text word;
    int result = copy_word(text, text_open(&word), err);

    strv_take(words, text_close(&word));
    if (words->count > LIMIT_WORDS)
        return fail(err, "more than %d words, which is the limit", LIMIT_WORDS);
    return result;
}

/* Slashes that begin a longer word may be a path. */
static bool starts_comment(const char *at)
{
    return *at == '#' ||
           (starts_with(at, "//") && (blank_size(at + 2) || strchr(LINE_ENDS, at[2])));
}

int split_line(const char **text, struct strv *words, struct error *err)
{
    const char *at = *text;

    while (*(at = skip_blanks(at)) && !strchr(LINE_ENDS, *at)) {
        if (continuation(at))
            at += continuation(at);
        else if (starts_comment(at))
            at += strcspn(at, LINE_ENDS);
        else if (add_word(&at, words, err) < 0)
            return -1;
    }
    *text = at + strspn(at, LINE_ENDS);
    return 0;
}
