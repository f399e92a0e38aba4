#include <stdlib.h>
#include <string.h>

#include "cli/actions.h"
#include "cli/pattern.h"
#include "mapper/hosts/lines.h"
#include "util/alloc.h"

int set_pattern(struct parser *parser, const struct use *use)
{
    if (use->value == NULL) /* a tag from a variable does not replace another kind */
        return parser->in_variable && *(char **)field_of(parser, use)
                   ? 0
                   : replace_text(field_of(parser, use), xstrdup(use->row->before));
    if (pattern_check(use->value, parser->err) < 0)
        return refuse(parser, use, "%s", parser->err->text);
    return set_text(parser, use);
}

/* The value is a path, perhaps with Open MPI's :copy or :nocopy; `tail` is the pattern after it. */
static int set_files(struct parser *parser, const struct use *use, const char *tail)
{
    struct output_options *output = &parser->run->output;
    char *stem = pattern_quote(use->value), *colon = strrchr(stem, ':');

    output->copy = colon == NULL || strcasecmp(colon, ":nocopy") != 0;
    if (colon && (!output->copy || strcasecmp(colon, ":copy") == 0))
        *colon = '\0';
    bool is_empty = stem[0] == '\0';
    replace_text(&output->stdout_pattern, xasprintf("%s%s", stem, tail));
    replace_text(&output->stderr_pattern, xstrdup(output->stdout_pattern));
    free(stem);
    return is_empty ? refuse(parser, use, "the path is empty; say where output should go") : 0;
}

int set_output_directory(struct parser *parser, const struct use *use)
{
    return set_files(parser, use, "/%j/rank.%r/%s");
}

static int use_item(struct parser *parser, const struct use *use, char *item)
{
    const struct option_row *row = option_of_item(use->row, item);
    const char *equals = strchr(item, '=');
    struct use path = {use->row, use->origin, equals ? equals + 1 : NULL, NULL};
    bool is_output = use->row == option_named("output");

    if (is_output && (value_of(item, "dir") || value_of(item, "directory")))
        return set_output_directory(parser, &path);
    if (is_output && value_of(item, "file"))
        return set_files(parser, &path, ".%j.%r.%s");
    if (row == NULL)
        return refuse(parser, use, "'%.100s' is not one of %s", item, use->row->value);
    return parser_apply(parser, &(struct use){.row = row, .origin = use->origin});
}

static int use_each(struct parser *parser, const struct use *use,
                    int (*use_one)(struct parser *, const struct use *, char *))
{
    CLEANUP(strv_clear) struct strv items = {0};
    int result = require_value(parser, use);

    strv_split(&items, use->value, ",");
    for (int i = 0; i < items.count && result == 0; i++)
        result = use_one(parser, use, items.items[i]);
    return result;
}

int use_items(struct parser *parser, const struct use *use)
{
    return use_each(parser, use, use_item);
}

/* Open MPI 5's items may end in :parseable, and cpus and topo may name hosts, as in topo=a;b. */
static int use_display(struct parser *parser, const struct use *use, char *item)
{
    struct display_options *display = &parser->run->display;
    char *qualifier = strrchr(item, ':');

    if (qualifier &&
        (strcasecmp(qualifier, ":parseable") == 0 || strcasecmp(qualifier, ":parsable") == 0)) {
        display->is_parseable = true;
        *qualifier = '\0';
    }
    if (value_of(item, "cpus") || value_of(item, "topo")) {
        strv_split(&display->hosts, strchr(item, '=') + 1, ";");
        *strchr(item, '=') = '\0';
    }
    return use_item(parser, use, item);
}

int use_displays(struct parser *parser, const struct use *use)
{
    return use_each(parser, use, use_display);
}
