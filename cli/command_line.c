/* Walks a command line, or a line of an application file: options, a program, ':', and again. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "cli/files.h"
#include "cli/foreign.h"
#include "cli/parser.h"
#include "util/alloc.h"
#include "util/limits.h"

struct word_cursor {
    const struct strv *words;
    int next;
};

static const char *peek(const struct word_cursor *cursor)
{
    return cursor->next < cursor->words->count ? cursor->words->items[cursor->next] : NULL;
}

static const char *take(struct word_cursor *cursor)
{
    const char *word = peek(cursor);

    cursor->next += word != NULL;
    return word;
}

static bool take_if(struct word_cursor *cursor, const char *word)
{
    return peek(cursor) && strcmp(peek(cursor), word) == 0 && take(cursor);
}

/* A negative number is no option, and nor is a pattern such as "--> ". */
static bool looks_like_option(const char *word)
{
    return word && word[0] == '-' &&
           (isalpha((unsigned char)word[strspn(word, "-")]) || strcmp(word, "--") == 0);
}

static const char *take_value(struct word_cursor *cursor, const struct option_row *row)
{
    return looks_like_option(peek(cursor)) && !row->takes_options ? NULL : take(cursor);
}

/* Takes an option's second value, unless that is the name of an option, which suggests a missing
 * value. Even that is accepted for a variable, or for an MCA key such as plm_rsh_args. */
static const char *take_second(struct word_cursor *cursor, const struct use *use)
{
    const char *word = peek(cursor);
    bool is_option = looks_like_option(word) && option_named(word + strspn(word, "-"));

    return is_option && !use->row->joined_values && !strstr(use->value, "args") ? NULL
                                                                                : take(cursor);
}

static int refuse_missing(struct parser *parser, const struct use *use, const char *next)
{
    if (next)
        return fail(parser->err, "%s lacks a value before %.100s; write %s %s", use->origin, next,
                    use->origin, use->row->value);
    return fail(parser->err, "%s lacks a value; write %s %s", use->origin, use->origin,
                use->row->value);
}

/* Whether the word is a one-letter option run together with its value, as in -N2. */
static bool lacks_space(const char *word)
{
    const struct option_row *row = option_named((char[]){word[1], '\0'});

    return row && row->value && row->value[0] != '[' &&
           (strcmp(row->value, "N") != 0 || isdigit((unsigned char)word[2]));
}

static int refuse_unknown(struct parser *parser, const char *word, const char *spelling)
{
    const char *advice = foreign_option_advice(spelling + strspn(spelling, "-"));
    if (advice)
        return fail(parser->err, "%s is another launcher's option, which muster lacks: %s",
                    spelling, advice);
    if (lacks_space(word))
        return fail(parser->err, "unknown option %.100s; did you mean %.2s %.100s, with a space?",
                    word, word, word + 2);

    char *nearest = option_nearest(spelling + strspn(spelling, "-"));

    if (nearest == NULL)
        return fail(parser->err, "unknown option %.100s; muster --help all lists them", spelling);
    error_set(parser->err, "unknown option %.100s; did you mean %s? muster --help all lists them",
              spelling, nearest);
    free(nearest);
    return -1;
}

/* `spelling` is the option's word up to any '='. */
static int use_option(struct parser *parser, const char *word, const char *spelling,
                      struct word_cursor *cursor)
{
    const char *equals = strchr(word, '='), *attached = equals ? equals + 1 : NULL;
    const struct option_row *row = option_named(spelling + strspn(spelling, "-"));
    struct use use = {.row = row, .origin = spelling};

    if (row == NULL)
        return refuse_unknown(parser, word, spelling);
    if (row->value == NULL)
        return attached ? fail(parser->err, "%s takes no value", spelling)
                        : parser_apply(parser, &use);

    bool has_two = strchr(row->value, ' '),
         is_last_optional = row->value[0] == '[' || strstr(row->value, " [");

    use.value = attached ? attached : take_value(cursor, row);
    bool wants_second = use.value && has_two && !(row->joined_values && strchr(use.value, '='));
    if (wants_second)
        use.second = is_last_optional ? take_value(cursor, row) : take_second(cursor, &use);
    if ((use.value == NULL && row->value[0] != '[') ||
        (wants_second && !is_last_optional && use.second == NULL))
        return refuse_missing(parser, &use, peek(cursor));
    return parser_apply(parser, &use);
}

static bool only_prints(const struct parser *parser)
{
    return parser->options->mode == MODE_HELP || parser->options->mode == MODE_VERSION;
}

static int parse_segment(struct parser *parser, struct word_cursor *cursor)
{
    while (!take_if(cursor, "--") && peek(cursor) && peek(cursor)[0] == '-') {
        const char *word = take(cursor);
        CLEANUP_FREE char *spelling = xstrndup(word, strcspn(word, "="));
        int result = use_option(parser, word, spelling, cursor);

        if (result < 0)
            return -1;
        if (only_prints(parser))
            cursor->next = cursor->words->count;
    }
    struct strv *argv = &current_segment(parser)->program.argv;

    current_segment(parser)->file = parser->app_file;
    current_segment(parser)->line = parser->app_line;
    while (peek(cursor) && (parser->options->one_program || strcmp(peek(cursor), ":") != 0))
        strv_add(argv, take(cursor));
    if (argv->count > 0 && argv->items[0][0] == '\0')
        return fail(parser->err, "the program's name is empty; is a shell variable unset?");
    return 0;
}

static bool lacks_program(const struct parser *parser)
{
    return current_segment(parser)->program.argv.count == 0;
}

static int begin_segment(struct parser *parser)
{
    if (parser->segment_count > LIMIT_PROGRAMS)
        return fail(parser->err, "more than %d programs, which is the limit", LIMIT_PROGRAMS);
    (void)APPEND(parser->segments, parser->segment_count);
    return 0;
}

/* The first words continue the current segment. A line of a file may end with a colon. */
static int parse_words(struct parser *parser, const struct strv *words)
{
    struct word_cursor cursor = {words, 0};

    if (parse_segment(parser, &cursor) < 0)
        return -1;
    while (take_if(&cursor, ":")) {
        if (lacks_program(parser))
            return fail(parser->err, "there is no program before a ':'");
        if (parser->app_file && peek(&cursor) == NULL)
            break;
        if (begin_segment(parser) < 0 || parse_segment(parser, &cursor) < 0)
            return fail(parser->err, "%s" COLON_HINT, parser->err->text);
        if (lacks_program(parser) && !only_prints(parser))
            return fail(
                parser->err,
                "there is no program after a ':'; --one-program passes one on as an argument");
    }
    return 0;
}

/* Options on a line without a program go with the next line, as they do under Hydra. */
static int parse_app_line(struct parser *parser, const char **text)
{
    CLEANUP(strv_clear) struct strv words = {0};

    if (starts_with(skip_blanks(*text), "//"))
        *text += strcspn(*text, LINE_ENDS);
    int result = split_line(text, &words, parser->err);

    if (result == 0 && words.count > 0) {
        if (parser->segment_count == 1 || !lacks_program(parser))
            result = begin_segment(parser);
        if (result == 0)
            result = parse_words(parser, &words);
    }
    return result;
}

static int parse_app_file(struct parser *parser, const char *path)
{
    const char *text = parser_read(parser, path, "application file");
    int before = parser->segment_count;

    if (text == NULL)
        return -1;
    parser->app_file = path;
    parser->app_line = 1;
    for (const char *at = text; *at;) {
        const char *start = at;

        if (parse_app_line(parser, &at) < 0)
            return fail(parser->err, "%s:%d: %s", path, parser->app_line, parser->err->text);
        for (; start < at; start++)
            parser->app_line += *start == '\n' || (*start == '\r' && start[1] != '\n');
    }
    parser->app_file = NULL;
    if (parser->segment_count == before || lacks_program(parser))
        return fail(parser->err, "%s:%d: a program is missing; write lines such as: -n 2 ./program",
                    path, parser->segment_count == before ? 1 : current_segment(parser)->line);
    return 0;
}

int parse_command_line(struct parser *parser)
{
    if (begin_segment(parser) < 0 || parse_words(parser, &parser->invocation->argv) < 0)
        return -1;
    if (parser->app_files.count == 0 || only_prints(parser))
        return 0;
    if (!lacks_program(parser))
        return fail(parser->err, "%s names the programs, so move '%s' into it",
                    parser->app_files.items[0], current_segment(parser)->program.argv.items[0]);
    for (int i = 0; i < parser->app_files.count; i++)
        if (parse_app_file(parser, parser->app_files.items[i]) < 0)
            return -1;
    return 0;
}
