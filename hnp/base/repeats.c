#include "hnp/base/repeats.h"

#include <stdlib.h>
#include <string.h>

#include "transport/protocol/frame.h"
#include "util/strv.h"

#define RULE "--------------------------------------------------------------------------\n"

enum {
    MOST_TOPICS = 1024,
    LONGEST_WARNING = 4096,
    QUOTED_BYTES = 60
};

struct repeat {
    int count;
    char start[QUOTED_BYTES + 1];
};

bool repeats_add(struct repeats *repeats, const char *topic, const char *text)
{
    struct repeat *repeat = table_get(&repeats->by_topic, topic);

    if (repeat)
        repeat->count++;
    if (repeat || repeats->count == MOST_TOPICS)
        return repeat == NULL;
    repeat = *APPEND(repeats->items, repeats->count) = xcalloc(1, sizeof *repeat);
    text += strspn(text, "-\n ");
    snprintf(repeat->start, sizeof repeat->start, "%.*s", (int)strcspn(text, "\n"), text);
    table_put(&repeats->by_topic, topic, repeat);
    return true;
}

/* Two warnings are alike but for the lines that say where they come from. */
static bool is_first(struct repeats *repeats, struct bytes warning)
{
    char *text = xstrndup(warning.start, warning.size);
    struct strv lines = {0};
    struct text topic;

    text_open(&topic);
    strv_split(&lines, text, "\n");
    for (int i = 0; i < lines.count; i++)
        if (!strcasestr(lines.items[i], " host: ") && !strstr(lines.items[i], " PID: "))
            fputs(lines.items[i], topic.file);
    bool first = repeats_add(repeats, text_close(&topic), text);
    free(topic.bytes);
    strv_clear(&lines);
    free(text);
    return first;
}

struct bytes repeats_find(struct repeats *repeats, struct bytes output)
{
    const size_t rule = strlen(RULE);
    const char *end = output.start + output.size, *open, *close;

    for (const char *at = output.start;
         (open = memmem(at, (size_t)(end - at), RULE, rule)) &&
         (close = memmem(open + rule, (size_t)(end - open) - rule, RULE, rule));
         at = close + rule) {
        struct bytes warning = {open, (size_t)(close - open) + rule};

        if ((open == output.start || open[-1] == '\n') && close[-1] == '\n' &&
            close > open + rule && warning.size <= LONGEST_WARNING && !is_first(repeats, warning))
            return warning;
    }
    return (struct bytes){0};
}

void repeats_report(struct repeats *repeats, FILE *out)
{
    for (int i = 0; i < repeats->count; i++) {
        const struct repeat *repeat = repeats->items[i];

        if (repeat->count)
            fprintf(out, "muster: \"%s...\" came %d more time%s; --repeat-warnings shows all\n",
                    repeat->start, repeat->count, plural(repeat->count));
    }
    table_clear(&repeats->by_topic, free);
    free(repeats->items);
}
