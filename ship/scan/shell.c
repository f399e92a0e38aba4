#include "ship/scan/shell.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_"

/* They bound the work for a script that nests without end, or doubles a variable on each line. */
enum {
    LONGEST_EXPRESSION = 512,
    LONGEST_WORD = 64 << 10
};

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

/* The letter that ends what begins at `at`; or 0. */
static char closer_of(const char *at, bool is_quoted)
{
    if (starts_with(at, "$(") || starts_with(at, "${"))
        return at[1] == '(' ? ')' : '}';
    return (char)(strchr(is_quoted ? "`" : "`\"'", *at) ? *at : '\0');
}

/* Goes past one letter, or all of an escape, a quotation or an expression. */
static const char *skip(const char *at, bool is_quoted)
{
    char closer = closer_of(at, is_quoted);

    if (closer == '\0')
        return at + (at[0] == '\\' && at[1] ? 2 : 1);
    for (at += *at == '$' ? 2 : 1; *at && *at != closer;)
        at = closer == '\'' ? at + 1 : skip(at, closer == '"');
    return *at ? at + 1 : at;
}

void shell_split(const char *line, struct strv *words)
{
    while (*(line += strspn(line, COMMAND_BREAKS)) && *line != '#') {
        const char *start = line;

        while (!strchr(COMMAND_BREAKS, *line))
            line = skip(line, false);
        strv_take(words, xstrndup(start, (size_t)(line - start)));
    }
}

static const char *value_of(struct shell_state state, const char *name)
{
    if (matches("@(0|BASH_SOURCE)", name))
        return state.script;
    return strcmp(name, "HOME") == 0 ? getenv(name) : env_get(state.env, name);
}

static char *expand_word(struct shell_state state, const char *word);

/* Takes what stands between the braces. This and the next return NULL if they cannot tell. */
static char *evaluate_variable(struct shell_state state, const char *text)
{
    CLEANUP_FREE char *name = xstrndup(text, strspn(text, NAME_LETTERS));
    const char *value = value_of(state, name), *rest = text + strlen(name);

    rest += starts_with(rest, "[0]") ? strlen("[0]") : 0;
    if (matches("?(:)[-=]*", rest) && !(value && value[0]))
        return expand_word(state, rest + (rest[0] == ':' ? 2 : 1));
    if (value && value[0] == '/' && strcmp(rest, "%/*") == 0)
        return path_folder(value);
    return value && matches("?(?(:)[-=?]*)", rest) ? xstrdup(value) : NULL;
}

static char *evaluate_command(struct shell_state state, const char *text)
{
    CLEANUP(strv_clear) struct strv written = {0}, words = {0};
    const char *here = env_get(state.env, "PWD");
    int at = 1;

    shell_split(text, &written);
    shell_expand(state, &written, &words);
    while (at < words.count && words.items[at][0] == '-')
        at++;
    if (matches("*( )@(pwd|git rev-parse --show-toplevel)*", text))
        return xstrdup(here);
    if (at >= words.count || !matches("@(cd|dirname|realpath|readlink)", words.items[0]) ||
        strchr(words.items[at], '$'))
        return NULL;
    CLEANUP_FREE char *path = path_from(here, words.items[at]);

    return path_plain(path, strcmp(words.items[0], "dirname") == 0 ? ".." : ".");
}

/* `at` is a dollar or a backquote. Returns where the word goes on. */
static const char *expand_expression(struct shell_state state, const char *at, FILE *out)
{
    char closer = closer_of(at, false);
    const char *start = at + (closer && *at == '$' ? 2 : 1);
    const char *end = closer ? skip(at, false) : start + strspn(start, NAME_LETTERS);
    size_t size = (size_t)(end - start) - (closer && end > start);
    CLEANUP_FREE char *text = xstrndup(start, size), *value = NULL;

    if (size <= LONGEST_EXPRESSION)
        value = closer && closer != '}' ? evaluate_command(state, text)
                                        : evaluate_variable(state, text);
    fprintf(out, "%.*s", value ? (int)strlen(value) : (int)(end - at), value ? value : at);
    return end;
}

static char *expand_word(struct shell_state state, const char *word)
{
    struct text text;
    FILE *out = text_open(&text);

    for (const char *at = word; *at && ftell(out) < LONGEST_WORD;) {
        if (*at == '$' || *at == '`') {
            at = expand_expression(state, at, out);
            continue;
        }
        if (starts_with(at, "~/") && getenv("HOME"))
            fputs(getenv("HOME"), out);
        else if (at[0] == '\\' && at[1])
            fputc(*++at, out);
        else if (*at != '"' && *at != '\'')
            fputc(*at, out);
        at++;
    }
    return text_close(&text);
}

void shell_expand(struct shell_state state, const struct strv *written, struct strv *words)
{
    strv_clear(words);
    for (int i = 0; i < written->count; i++)
        strv_take(words, expand_word(state, written->items[i]));
}

const char *shell_assign(struct shell_state state, const char *word)
{
    const char *equals = strchr(word, '=');

    if (equals && equals > word && equals == word + strspn(word, NAME_LETTERS) &&
        !starts_with(word, "PWD="))
        env_put(state.env, word);
    return equals ? equals + 1 : word;
}

void shell_enter(struct shell_state state, const char *folder)
{
    CLEANUP_FREE char *path = path_plain(env_get(state.env, "PWD"), folder);
    struct stat status;

    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        env_set(state.env, "PWD", path);
}
