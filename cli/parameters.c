#include "cli/parameters.h"

#include <ctype.h>
#include <string.h>

#include "cli/actions.h"
#include "cli/files.h"
#include "util/alloc.h"
#include "util/limits.h"

/* A comment begins at a '#' that follows a blank, outside the value's quotes. */
static const char *value_end(const char *value, const char *end)
{
    const char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;

    for (const char *at = quote && quote < end ? quote : value; at < end; at++)
        if (*at == '#' && isblank((unsigned char)at[-1]))
            return at;
    return end;
}

/* A copy without the blanks after it, or the quotes around what remains. */
static char *trimmed(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    if (end - start >= 2 && (*start == '"' || *start == '\'') && end[-1] == *start) {
        start++;
        end--;
    }
    return xstrndup(start, (size_t)(end - start));
}

/* Moves to the next line, and returns whether this one was KEY = VALUE. */
static bool take_assignment(const char **line, struct strv *pairs)
{
    const char *key = skip_blanks(*line), *after_key = key + strspn(key, MCA_KEY_LETTERS);
    const char *equals = skip_blanks(after_key), *end = key + strcspn(key, LINE_ENDS);
    *line = end + strspn(end, LINE_ENDS);
    if (after_key == key || *equals != '=')
        return false;
    strv_take(pairs, trimmed(key, after_key));
    const char *value = skip_blanks(equals + 1);
    strv_take(pairs, trimmed(value, value_end(value, end)));
    return true;
}

static int take_options(const struct strv *words, struct strv *pairs, struct strv *exports,
                        struct error *err)
{
    for (int i = 0; i < words->count; i++) {
        const char *word = words->items[i], *name = word + strspn(word, "-");
        if (name > word && strcmp(name, "x") == 0 && i + 1 < words->count) {
            strv_add(exports, words->items[++i]);
        } else if (name > word && strcmp(name, "mca") == 0 && i + 2 < words->count) {
            strv_add(pairs, words->items[++i]);
            strv_add(pairs, words->items[++i]);
        } else {
            return fail(err,
                        "cannot use '%.100s'; write KEY = VALUE, --mca KEY VALUE or -x NAME=VALUE",
                        word);
        }
    }
    return 0;
}

int parameters_parse(const char *text, const char *path, struct strv *pairs, struct strv *exports,
                     struct error *err)
{
    for (const char *line = text; *line;) {
        const char *start = line;

        if (!take_assignment(&line, pairs) && exports) {
            CLEANUP(strv_clear) struct strv words = {0};

            line = start;
            bool is_valid = split_line(&line, &words, err) == 0 &&
                            take_options(&words, pairs, exports, err) == 0;

            if (!is_valid)
                return fail(err, "%s: %s", path, err->text);
        }
        if (pairs->count > 2 * LIMIT_VARIABLES)
            return fail(err, "%s has more than %d keys, the limit", path, LIMIT_VARIABLES);
    }
    return 0;
}
