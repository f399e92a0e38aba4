#include "hnp/run/failures.h"

#include <stdlib.h>

#include "hnp/base/format.h"
#include "util/alloc.h"

/* Ranks of one job that failed the same way. */
struct failure {
    int job;
    char *what;
    struct ints ranks;
    struct strv hosts;
    struct table has_host;
};

bool failures_add(struct failures *failures, int job, int rank, const char *host, const char *what)
{
    CLEANUP_FREE char *key = xasprintf("%d %s", job, what);
    struct failure *failure = table_get(&failures->by_text, key);

    if (failure == NULL) {
        failure = xmemdup(&(struct failure){job, .what = xstrdup(what)}, sizeof *failure);
        *APPEND(failures->items, failures->count) = failure;
        table_put(&failures->by_text, key, failure);
    }
    *APPEND(failure->ranks.items, failure->ranks.count) = rank;
    if (table_put(&failure->has_host, host, failure) == NULL)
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
        struct failure *failure = failures->items[i];

        fprintf(text.file, "  %s: %s\n",
                format_group(failure->job, &failure->ranks, &failure->hosts).text, failure->what);
        free(failure->what);
        free(failure->ranks.items);
        strv_clear(&failure->hosts);
        table_clear(&failure->has_host, NULL);
    }
    client_print(client, FRAME_STDERR, &text);
    free(failures->items);
    table_clear(&failures->by_text, free);
}
