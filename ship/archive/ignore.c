#include "ship/archive/ignore.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/strv.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct ignore_rule {
    struct strv parts; /* of the pattern, between its slashes */
    bool is_anchored;  /* otherwise its one part may match a name at any depth */
    bool lets_in, needs_directory;
};

/* Blanks at the end count only after a backslash. */
static void trim_end(char *line)
{
    size_t size = strlen(line);

    while (size && strchr(" \t", line[size - 1]) && !(size > 1 && line[size - 2] == '\\'))
        line[--size] = '\0';
}

static void add_rule(struct ignore_rules *rules, char *line)
{
    line += starts_with(line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    trim_end(line);
    struct ignore_rule rule = {.lets_in = line[0] == '!'};
    const char *pattern = line + rule.lets_in, *slash = strchr(pattern, '/');

    if (line[0] != '#')
        strv_split(&rule.parts, pattern, "/");
    if (rule.parts.count == 0)
        return;
    rule.is_anchored = slash && slash[strspn(slash, "/")];
    rule.needs_directory = pattern[strlen(pattern) - 1] == '/';
    *APPEND(rules->items, rules->count) = rule;
}

void ignore_add(struct ignore_rules *rules, const char *text)
{
    CLEANUP(strv_clear) struct strv lines = {0};

    strv_split(&lines, text, "\r\n");
    for (int i = 0; i < lines.count; i++)
        add_rule(rules, lines.items[i]);
}

void ignore_clear(struct ignore_rules *rules)
{
    for (int i = 0; i < rules->count; i++)
        strv_clear(&rules->items[i].parts);
    free(rules->items);
    *rules = (struct ignore_rules){0};
}

void ignore_write_rule(FILE *out, const char *path)
{
    fputc('/', out);
    for (const char *at = path; *at; at++) {
        if (strchr("\r\n", *at))
            fputc('?', out);
        else
            fprintf(out, "%s%c", strchr("*?[\\ \t", *at) ? "\\" : "", *at);
    }
    fputc('\n', out);
}

static bool is_any_depth(const char *part)
{
    return strcmp(part, "**") == 0;
}

/* "**" stands for any number of names, but at the end for at least one. Going back only to the last
 * one is enough, and keeps a pattern with many of them quick. */
static bool parts_match(const struct strv *parts, const struct strv *names)
{
    int part = 0, name = 0, resumed_part = -1, resumed_name = 0;

    while (name < names->count) {
        if (part < parts->count && is_any_depth(parts->items[part])) {
            resumed_part = ++part;
            resumed_name = name;
        } else if (part < parts->count && fnmatch(parts->items[part], names->items[name], 0) == 0) {
            part++;
            name++;
        } else if (resumed_part < 0) {
            return false;
        } else {
            part = resumed_part;
            name = ++resumed_name;
        }
    }
    return part == parts->count;
}

bool ignore_matches(const struct ignore_rules *rules, const char *path, bool is_directory)
{
    CLEANUP(strv_clear) struct strv names = {0};

    for (int i = rules->count - 1; i >= 0; i--) {
        const struct ignore_rule *rule = &rules->items[i];

        if (rule->needs_directory && !is_directory)
            continue;
        if (rule->is_anchored && names.count == 0)
            strv_split(&names, path, "/");
        if (rule->is_anchored ? parts_match(&rule->parts, &names)
                              : fnmatch(rule->parts.items[0], basename(path), 0) == 0)
            return !rule->lets_in;
    }
    return false;
}

bool ignore_covers(const struct ignore_rules *rules, const char *path, bool is_directory)
{
    CLEANUP_FREE char *own = xstrdup(path);

    for (char *slash = own; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        if (ignore_matches(rules, own, true))
            return true;
    }
    return ignore_matches(rules, path, is_directory);
}

/* muster's own names are protected in any case of letters, as some file systems know none. */
bool ignore_protects(const struct ignore_rules *rules, const char *path, bool is_directory)
{
    CLEANUP_FREE char *lower = xstrdup(path);

    for (char *at = lower; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return place_below(RECORDS_FOLDER, lower) || strcmp(basename(lower), IGNORE_FILE) == 0 ||
           ignore_covers(rules, path, is_directory);
}
