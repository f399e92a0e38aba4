#include "client/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "transport/local/socket.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/status.h"

enum {
    SECONDS_TO_ANSWER = 5
};

struct status_request {
    struct event_base *base;
    bool json, verbose;
    struct status_query **queries;
    int count, unanswered;
};

struct status_query {
    struct status_request *status;
    int pid; /* 0 if unknown */
    struct wire *wire;
    struct text answer;
    bool complete;
};

static void on_closed(void *argument, const char *why)
{
    struct status_query *query = argument;

    (void)why;
    wire_close(query->wire);
    query->wire = NULL;
    if (--query->status->unanswered == 0)
        event_base_loopbreak(query->status->base);
}

/* The only message that follows the text is MSG_EXIT. */
static void on_frame(void *argument, const struct frame *frame)
{
    struct status_query *query = argument;

    if (frame->kind == FRAME_STDOUT)
        fwrite(frame->data.start, 1, frame->data.size, query->answer.file);
    if (frame->kind != FRAME_MESSAGE)
        return;
    query->complete = ftell(query->answer.file) > 0;
    on_closed(query, NULL);
}

static void ask(struct status_request *status, int fd, int pid)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct status_query *query = *APPEND(status->queries, status->count) =
        xcalloc(1, sizeof *query);
    struct strv argv = {(char *[]){"--status", status->json ? "--json" : "-v"},
                        status->json || status->verbose ? 2 : 1};

    query->status = status;
    query->pid = pid;
    query->wire = wire_open(status->base, fd, fd, &handler, query);
    text_open(&query->answer);
    status->unanswered++;
    wire_send_message(
        query->wire, 0,
        &(struct message){.type = MSG_SUBMIT, .submit = {.build = "", .argv = argv, .cwd = "/"}});
}

static int ask_all(struct status_request *status, const struct cluster_dir *cluster_dir,
                   struct error *err)
{
    struct strv addresses = {0};

    if (cluster_dir) {
        int fd = cluster_dir_connect(cluster_dir, err);

        if (fd >= 0)
            ask(status, fd, 0);
        return fd < 0 ? -1 : 0;
    }
    if (socket_find_status(&addresses) < 0)
        return fail(err, "cannot list sockets in /proc/net/unix: %s", strerror(errno));
    for (int i = 0; i < addresses.count; i++) {
        int fd = socket_connect(addresses.items[i]);

        if (fd >= 0)
            ask(status, fd, socket_status_pid(addresses.items[i]));
    }
    strv_clear(&addresses);
    return 0;
}

/* Prints and frees the queries. An HNP that closed without an answer has just ended. */
static int print_answers(struct status_request *status)
{
    int shown = 0;

    fputs(status->json ? "{\"version\":1,\"launchers\":[" : "", stdout);
    for (int i = 0; i < status->count; i++) {
        struct status_query *query = status->queries[i];
        char *answer = text_close(&query->answer);

        if (query->complete)
            printf("%s%s", shown++ == 0 ? "" : status->json ? "," : "\n", answer);
        if (query->wire && query->pid)
            complain("the muster with pid %d does not answer; it may be stopped (try fg)",
                     query->pid);
        else if (query->wire)
            complain("the cluster does not answer; its process may be stopped");
        wire_close(query->wire);
        free(answer);
        free(query);
    }
    if (status->json)
        puts("]}");
    else if (shown == 0 && status->unanswered == 0)
        puts("No run of yours is active on this machine.");
    return status->unanswered ? STATUS_FAILED : 0;
}

int client_show_status(const struct cluster_dir *cluster_dir, const struct options *options)
{
    struct status_request status = {.base = must_have(event_base_new()),
                                    .json = options->json,
                                    .verbose = options->run.verbose};
    struct error err;
    int result = STATUS_REFUSED;

    if (ask_all(&status, cluster_dir, &err) < 0) {
        complain("%s", err.text);
    } else {
        if (status.count) {
            event_base_loopexit(status.base, &(struct timeval){.tv_sec = SECONDS_TO_ANSWER});
            event_base_dispatch(status.base);
        }
        result = print_answers(&status);
    }
    free(status.queries);
    event_base_free(status.base);
    return result;
}
