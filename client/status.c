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

struct survey {
    struct event_base *base;
    bool json;
    struct query **queries;
    int count, unanswered;
};

struct query {
    struct survey *survey;
    int pid; /* 0 if unknown */
    struct wire *wire;
    struct text answer;
    bool complete;
};

static void on_closed(void *argument, const char *why)
{
    struct query *query = argument;

    (void)why;
    wire_close(query->wire);
    query->wire = NULL;
    if (--query->survey->unanswered == 0)
        event_base_loopbreak(query->survey->base);
}

/* The only message that follows the text is MSG_EXIT. */
static void on_frame(void *argument, const struct frame *frame)
{
    struct query *query = argument;

    if (frame->kind == FRAME_STDOUT)
        fwrite(frame->data.start, 1, frame->data.size, query->answer.file);
    if (frame->kind != FRAME_MESSAGE)
        return;
    query->complete = ftell(query->answer.file) > 0;
    on_closed(query, NULL);
}

static void ask(struct survey *survey, int fd, int pid)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct query *query = *APPEND(survey->queries, survey->count) = xcalloc(1, sizeof *query);
    struct strv argv = {(char *[]){"--status", "--json"}, survey->json ? 2 : 1};

    query->survey = survey;
    query->pid = pid;
    query->wire = wire_open(survey->base, fd, fd, &handler, query);
    text_open(&query->answer);
    survey->unanswered++;
    wire_send_message(
        query->wire, 0,
        &(struct message){.type = MSG_SUBMIT, .submit = {.build = "", .argv = argv, .cwd = "/"}});
}

static int ask_all(struct survey *survey, const struct cluster_dir *home, struct error *err)
{
    struct strv addresses = {0};

    if (home) {
        int fd = cluster_dir_connect(home, err);

        if (fd >= 0)
            ask(survey, fd, 0);
        return fd < 0 ? -1 : 0;
    }
    if (socket_find_status(&addresses) < 0)
        return fail(err, "cannot list sockets in /proc/net/unix: %s", strerror(errno));
    for (int i = 0; i < addresses.count; i++) {
        int fd = socket_connect(addresses.items[i]);

        if (fd >= 0)
            ask(survey, fd, socket_status_pid(addresses.items[i]));
    }
    strv_clear(&addresses);
    return 0;
}

/* Prints and frees the queries. One that closed without a word has just ended, which is no fault.
 */
static int print_answers(struct survey *survey)
{
    int shown = 0;

    fputs(survey->json ? "{\"version\":1,\"launchers\":[" : "", stdout);
    for (int i = 0; i < survey->count; i++) {
        struct query *query = survey->queries[i];
        char *answer = text_close(&query->answer);

        if (query->complete)
            printf("%s%s", shown++ == 0 ? "" : survey->json ? "," : "\n", answer);
        if (query->wire && query->pid)
            complain("the muster with pid %d does not answer; it may be stopped (try fg)",
                     query->pid);
        else if (query->wire)
            complain("the cluster does not answer; its process may be stopped");
        wire_close(query->wire);
        free(answer);
        free(query);
    }
    if (survey->json)
        puts("]}");
    else if (shown == 0 && survey->unanswered == 0)
        puts("No run of yours is active on this machine.");
    return survey->unanswered ? STATUS_FAILED : 0;
}

int client_show_status(const struct cluster_dir *home, bool json)
{
    struct survey survey = {.base = must_have(event_base_new()), .json = json};
    struct error err;
    int status = STATUS_REFUSED;

    if (ask_all(&survey, home, &err) < 0) {
        complain("%s", err.text);
    } else {
        if (survey.count) {
            event_base_loopexit(survey.base, &(struct timeval){.tv_sec = SECONDS_TO_ANSWER});
            event_base_dispatch(survey.base);
        }
        status = print_answers(&survey);
    }
    free(survey.queries);
    event_base_free(survey.base);
    return status;
}
