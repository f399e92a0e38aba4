#include "hnp/run/failures.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/base/format.h"

/* Ranks of one job that failed the same way. */
struct failure {
    int job;
    char *what;
    struct ints ranks;
    struct strv hosts;
};

bool failures_add(struct failures *failures, int job, int rank, const char *host, const char *what)
{
    struct failure *failure = NULL;

    for (int i = 0; i < failures->count; i++)
        if (failures->items[i].job == job && strcmp(failures->items[i].what, what) == 0)
            failure = &failures->items[i];
    if (failure == NULL) {
        failure = APPEND(failures->items, failures->count);
        *failure = (struct failure){job, .what = xstrdup(what)};
    }
    *APPEND(failure->ranks.items, failure->ranks.count) = rank;
    if (!strv_has(&failure->hosts, host))
        strv_add(&failure->hosts, host);
    return failure->ranks.count == 1;
}

void failures_report(struct failures *failures, struct client_ref *client)
{
    struct text text;

    if (failures->count == 0)
        return;
    fputs("muster: summary of what failed:\n", text_open(&text));
    for (int i = 0; i < failures->count; i++) {
        struct failure *failure = &failures->items[i];

        fprintf(text.file, "  %s: %s\n",
                format_group(failure->job, &failure->ranks, &failure->hosts).text, failure->what);
        free(failure->what);
        free(failure->ranks.items);
        strv_clear(&failure->hosts);
    }
    client_print(client, FRAME_STDERR, &text);
    free(failures->items);
}
