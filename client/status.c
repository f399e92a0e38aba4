#include "client/status.h"

#include "client/detached.h"
#include "client/query.h"
#include "client/remains.h"
#include "util/status.h"

static int ask(struct queries *queries, const struct cluster_dir *cluster_dir, struct error *err)
{
    if (cluster_dir == NULL)
        return queries_add_all(queries, err);
    int fd = cluster_dir_connect(cluster_dir, err);

    if (fd >= 0)
        queries_add(queries, fd, NULL);
    return fd < 0 ? -1 : 0;
}

/* An HNP that closed without an answer has just ended. Returns how many answered. */
static int print_answers(const struct queries *queries, const char *separator)
{
    int shown = 0;

    for (int i = 0; i < queries->count; i++)
        if (queries->items[i]->answer)
            printf("%s%s", shown++ ? separator : "", queries->items[i]->answer);
    return shown;
}

static void print_status(const struct queries *queries, const struct options *options,
                         bool is_whole)
{
    if (options->json) {
        fputs("{\"version\":1,\"launchers\":[", stdout);
        print_answers(queries, ",");
        fputs("],\"detached\":", stdout);
        detached_print_json(stdout, options->cluster);
        fputs(",\"to_fetch\":", stdout);
        remains_print_json(stdout);
        puts("}");
        return;
    }
    if (print_answers(queries, "\n") == 0 && is_whole)
        puts("No run of yours is active on this machine.");
    detached_print(stdout, options->cluster, options->run.verbose);
    remains_print(stdout);
}

int client_show_status(const struct cluster_dir *cluster_dir, const struct options *options,
                       const struct strv *argv)
{
    struct message request = query_from_options(options, NULL);
    struct queries queries;
    struct error err;
    int status = STATUS_REFUSED;

    request.submit.argv = *argv;
    queries_init(&queries, request);
    if (ask(&queries, cluster_dir, &err) < 0) {
        complain("%s", err.text);
    } else {
        queries_await(&queries, true);
        status = queries_report_unanswered(&queries) ? STATUS_FAILED : 0;
        print_status(&queries, options, status == 0);
    }
    queries_clear(&queries);
    return status;
}
