#include "cli/pattern.h"

#include <string.h>
#include <time.h>

#include "util/alloc.h"

int pattern_check(const char *pattern, struct error *err)
{
    for (const char *at = strchr(pattern, '%'); at; at = strchr(at + 2, '%'))
        if (at[1] == '\0' || !strchr("rRjgst%", at[1]))
            return fail(err, "'%.2s' has no meaning; use %%r, %%R, %%j, %%g, %%s, %%t or %%%%", at);
    return 0;
}

static void print_time(FILE *out)
{
    struct timespec now;
    struct tm parts;
    char text[32];

    clock_gettime(CLOCK_REALTIME, &now);
    strftime(text, sizeof text, "%FT%T", localtime_r(&now.tv_sec, &parts));
    fprintf(out, "%s.%03ld", text, now.tv_nsec / 1000000);
}

static void print_escape(FILE *out, char letter, struct output_source source)
{
    if (letter == 'R' && source.job > 1)
        fprintf(out, "%d,%d", source.job, source.rank);
    else if (letter == 'R' || letter == 'r')
        fprintf(out, "%d", source.rank);
    else if (letter == 'j')
        fprintf(out, "%d", source.job);
    else if (letter == 'g') /* Hydra counts process groups from 0 */
        fprintf(out, "%d", source.job - 1);
    else if (letter == 's')
        fputs(source.stream == FRAME_STDOUT ? "stdout" : "stderr", out);
    else if (letter == 't')
        print_time(out);
    else
        fputc(letter, out);
}

char *pattern_expand(const char *pattern, struct output_source source)
{
    struct text text;
    FILE *out = text_open(&text);

    for (const char *at = pattern; *at; at++) {
        if (at[0] == '%' && at[1])
            print_escape(out, *++at, source);
        else
            fputc(*at, out);
    }
    return text_close(&text);
}

char *pattern_quote(const char *text)
{
    struct text quoted;
    FILE *out = text_open(&quoted);

    for (const char *at = text; *at; at++) {
        if (*at == '%')
            fputc('%', out);
        fputc(*at, out);
    }
    return text_close(&quoted);
}
