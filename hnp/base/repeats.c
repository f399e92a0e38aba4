#include "hnp/base/repeats.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/strv.h"

#define RULE "--------------------------------------------------------------------------\n"
#define HOST_LABEL "Local host:"

enum {
    MOST_REMEMBERED = 16384,
    LONGEST_WARNING = 4096,
    QUOTED_BYTES = 60
};

struct repeat {
    struct strv lines;     /* of the first copy */
    struct table variants; /* the differences that later copies have shown */
    struct strv hosts;     /* of the copies that differed only in the host */
    int count;
    char start[QUOTED_BYTES + 1];
};

static void remember(struct repeats *repeats, const char *topic, const char *text)
{
    struct repeat *repeat = *APPEND(repeats->items, repeats->count) = xcalloc(1, sizeof *repeat);

    strv_split(&repeat->lines, text, "\n");
    text += strspn(text, "-\n ");
    snprintf(repeat->start, sizeof repeat->start, "%.*s", (int)strcspn(text, "\n"), text);
    table_put(&repeats->by_topic, topic, repeat);
    repeats->remembered++;
}

/* The lines of `text` that differ from the first copy, for the caller to free. NULL if all differ,
 * or the number of lines does. */
static char *difference(const struct repeat *repeat, const char *text)
{
    CLEANUP(strv_clear) struct strv lines = {0}, changed = {0};

    strv_split(&lines, text, "\n");
    for (int i = 0; i < lines.count && i < repeat->lines.count; i++)
        if (strcmp(lines.items[i], repeat->lines.items[i]) != 0)
            strv_add(&changed, lines.items[i] + strspn(lines.items[i], " "));
    bool is_alike = lines.count == repeat->lines.count && changed.count < lines.count;

    return is_alike ? strv_join(&changed, " | ") : NULL;
}

/* The host's name if the "Local host:" line is all that has changed, or else NULL. */
static const char *only_host(const char *changed)
{
    if (!starts_with(changed, HOST_LABEL))
        return NULL;
    changed += strlen(HOST_LABEL);
    changed += strspn(changed, " ");
    return strchr(changed, ' ') ? NULL : changed;
}

static void fold_copy(struct repeats *repeats, struct repeat *repeat, const char *text, FILE *out)
{
    CLEANUP_FREE char *changed = difference(repeat, text);
    const char *variant = changed ? changed : text;
    bool is_news = *variant && table_get(&repeat->variants, variant) == NULL;
    bool is_kept = is_news && repeats->remembered < MOST_REMEMBERED;

    if (is_kept) {
        table_put(&repeat->variants, variant, repeat);
        repeats->remembered++;
    }
    if (is_news && changed == NULL)
        fputs(text, out);
    else if (is_kept && only_host(changed))
        strv_add(&repeat->hosts, only_host(changed));
    else if (is_news)
        fprintf(out, "muster: \"%s...\" again, with: %s\n", repeat->start, changed);
    repeat->count += changed || !is_news;
}

void repeats_fold(struct repeats *repeats, const char *topic, const char *text, FILE *out)
{
    struct repeat *repeat = table_get(&repeats->by_topic, topic);
    bool is_short = strlen(text) <= LONGEST_WARNING;

    if (repeat && is_short)
        fold_copy(repeats, repeat, text, out);
    else
        fputs(text, out);
    if (repeat == NULL && is_short && repeats->remembered < MOST_REMEMBERED)
        remember(repeats, topic, text);
}

/* A program may print the same lines of dashes, so a block is folded only if it is clearly Open
 * MPI's. */
static bool names_open_mpi(struct bytes block)
{
    static const char *const signs[] = {HOST_LABEL, "Open MPI", "MPI_ABORT was", "MCA param"};
    bool found = false;

    for (int i = 0; i < COUNT_OF(signs); i++)
        found |= memmem(block.start, block.size, signs[i], strlen(signs[i])) != NULL;
    return found;
}

/* A block's topic is its first line without the digits. */
static void fold_block(struct repeats *repeats, struct bytes block, FILE *out)
{
    char *text = xstrndup(block.start, block.size), topic[LONGEST_WARNING], *end = topic;

    for (const char *at = text + strlen(RULE); *at != '\n'; at++)
        if (!isdigit((unsigned char)*at))
            *end++ = *at;
    *end = '\0';
    repeats_fold(repeats, topic, text, out);
    free(text);
}

static bool is_warning(struct bytes block, bool is_logged)
{
    return block.size <= LONGEST_WARNING && block.start[block.size - strlen(RULE) - 1] == '\n' &&
           !memchr(block.start, '\0', block.size) && (is_logged || names_open_mpi(block));
}

static const char *find_rule(struct bytes output, const char *from)
{
    return memmem(from, (size_t)(output.start + output.size - from), RULE, strlen(RULE));
}

bool repeats_may_fold(struct bytes output)
{
    return find_rule(output, output.start) != NULL;
}

void repeats_filter(struct repeats *repeats, struct bytes output, bool is_logged, FILE *out)
{
    const char *done = output.start, *open, *close;

    for (const char *at = done;
         (open = find_rule(output, at)) && (close = find_rule(output, open + strlen(RULE)));
         at = close + strlen(RULE)) {
        struct bytes block = {open, (size_t)(close - open) + strlen(RULE)};

        if ((open > output.start && open[-1] != '\n') || !is_warning(block, is_logged))
            continue;
        fwrite(done, 1, (size_t)(open - done), out);
        fold_block(repeats, block, out);
        done = open + block.size;
    }
    fwrite(done, 1, (size_t)(output.start + output.size - done), out);
}

void repeats_report(struct repeats *repeats, FILE *out)
{
    for (int i = 0; i < repeats->count; i++) {
        struct repeat *repeat = repeats->items[i];
        CLEANUP_FREE char *hosts = strv_join(&repeat->hosts, ",");

        if (repeat->count)
            fprintf(out, "muster: \"%s...\" came %d more time%s%s%s; --repeat-warnings shows all\n",
                    repeat->start, repeat->count, plural(repeat->count), *hosts ? ", also on " : "",
                    hosts);
        strv_clear(&repeat->lines);
        strv_clear(&repeat->hosts);
        table_clear(&repeat->variants, NULL);
    }
    table_clear(&repeats->by_topic, free);
    free(repeats->items);
}
