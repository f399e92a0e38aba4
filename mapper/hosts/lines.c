#include "mapper/hosts/lines.h"

#include <ctype.h>
#include <string.h>

#include "util/alloc.h"
#include "util/limits.h"

size_t bom_size(const char *text)
{
    return starts_with(text, "\xef\xbb\xbf") ? 3 : 0;
}

char *value_of(const char *word, const char *key)
{
    size_t size = strlen(key);

    return strncasecmp(word, key, size) == 0 && word[size] == '=' ? strchr(word, '=') + 1 : NULL;
}

struct shown_word show_word(const char *word)
{
    struct shown_word shown = {""};
    char *out = shown.text, *end = out + sizeof shown.text - sizeof "\\xff...";

    for (; *word && out < end; word++) {
        unsigned char byte = (unsigned char)*word;

        out += sprintf(out, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    if (*word)
        memcpy(out, "...", sizeof "...");
    return shown;
}

/* Drops the blanks round each '=', in place. */
static void trim_at_equals(char *line)
{
    char *out = line;

    for (const char *in = line; *in; in++) {
        while (*in == '=' && out > line && isblank((unsigned char)out[-1]))
            out--;
        if (!isblank((unsigned char)*in) || out == line || out[-1] != '=')
            *out++ = *in;
    }
    *out = '\0';
}

static void break_at_commas(char *text)
{
    for (bool in_brackets = false; *text; text++) {
        if (*text == '[' || *text == ']')
            in_brackets = *text == '[';
        else if (*text == ',' && !in_brackets)
            *text = '\n';
    }
}

static int read_line(char *line, line_reader *reader, void *context, struct error *err)
{
    CLEANUP(strv_clear) struct strv words = {0};

    line += bom_size(line); /* on any line, as files get joined with cat */
    line[strcspn(line, "#")] = '\0';
    trim_at_equals(line);
    strv_split(&words, line, " \t");

    return words.count ? reader(context, &words, err) : 0;
}

int read_lines(const struct line_source *source, line_reader *reader, void *context,
               struct error *err)
{
    if (source->size == 0)
        return 0;
    if (source->size > LIMIT_FILE_BYTES)
        return fail(err, "%s is larger than %d MiB, the limit", source->label,
                    LIMIT_FILE_BYTES >> 20);
    if (memchr(source->text, '\0', source->size))
        return fail(err, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8 text",
                    source->label);

    CLEANUP_FREE char *copy = xstrndup(source->text, source->size);
    int status = 0, number = 0;

    if (source->is_list)
        break_at_commas(copy);
    for (char *line = copy, *next; *line && status == 0; line = next) {
        char *end = line + strcspn(line, "\r\n");

        next = end + (starts_with(end, "\r\n") ? 2 : *end != '\0');
        *end = '\0';
        number++;
        status = read_line(line, reader, context, err);
    }
    if (status == 0)
        return 0;
    if (source->is_list)
        return fail(err, "%s: %s", source->label, err->text);
    return fail(err, "%s:%d: %s", source->label, number, err->text);
}
