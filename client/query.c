#include "client/query.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/status.h"
#include "util/version.h"

enum {
    SECONDS_TO_ANSWER = 5
};

static void on_closed(void *argument, const char *why)
{
    struct asked_hnp *asked = argument;
    const struct query *query = &asked->all->request.submit.query;

    (void)why;
    wire_close(asked->wire);
    asked->wire = NULL;
    if (--asked->all->unanswered == 0 || (query->run && strv_has(&asked->runs, query->run)))
        event_base_loopbreak(asked->all->base);
}

static void on_frame(void *argument, const struct frame *frame)
{
    struct asked_hnp *asked = argument;
    struct message message;
    struct error ignored;

    if (frame->kind == FRAME_STDOUT)
        fwrite(frame->data.start, 1, frame->data.size, asked->text.file);
    if (frame->kind != FRAME_MESSAGE || message_from_frame(frame, &message, &ignored) < 0)
        return;
    if (message.type == MSG_SUBMIT && message.is_reply)
        strv_add_all(&asked->runs, &message.runs.ids);
    if (message.type == MSG_EXIT) {
        asked->has_refused = message.exit.status == STATUS_REFUSED;
        if (ftell(asked->text.file) > 0)
            asked->answer = text_close(&asked->text);
        on_closed(asked, NULL);
    }
    message_release(&message);
}

struct message query_message(struct query query)
{
    return (struct message){.type = MSG_SUBMIT, .submit = {muster_release, query, .cwd = "/"}};
}

struct message query_from_options(const struct options *options, const char *run)
{
    static const enum query_kind kinds[] = {
        [MODE_STATUS] = QUERY_STATUS,
        [MODE_ADD_HOST] = QUERY_ADD_HOST,
        [MODE_REMOVE_HOST] = QUERY_REMOVE_HOST,
        [MODE_STACKS] = QUERY_STACKS,
        [MODE_DEBUG] = QUERY_DEBUG,
    };
    const struct run_spec *spec = &options->run;
    struct message message =
        query_message((struct query){kinds[options->mode], run, options->json, spec->verbose,
                                     spec->changed_hosts, spec->skips_unreachable});

    message.submit.can_ask = spec->can_ask;
    return message;
}

void queries_init(struct queries *queries, struct message request)
{
    *queries = (struct queries){.base = must_have(event_base_new()), .request = request};
}

void queries_add(struct queries *queries, int fd, const char *address)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct asked_hnp *asked = *APPEND(queries->items, queries->count) = xcalloc(1, sizeof *asked);

    asked->all = queries;
    asked->address = xstrdup(address);
    asked->wire = wire_open(queries->base, fd, fd, &handler, asked);
    text_open(&asked->text);
    queries->unanswered++;
    wire_send_message(asked->wire, 0, &queries->request);
}

int queries_add_all(struct queries *queries, struct error *err)
{
    struct strv addresses = {0};

    if (socket_find_status(&addresses) < 0)
        return fail(err, "cannot list sockets in /proc/net/unix: %m");
    for (int i = 0; i < addresses.count; i++) {
        int fd = socket_connect(addresses.items[i]);

        if (fd >= 0)
            queries_add(queries, fd, addresses.items[i]);
    }
    strv_clear(&addresses);
    return 0;
}

void queries_await(struct queries *queries, bool has_time_limit)
{
    if (queries->count == 0)
        return;
    if (has_time_limit)
        event_base_loopexit(queries->base, &(struct timeval){.tv_sec = SECONDS_TO_ANSWER});
    event_base_dispatch(queries->base);
}

int queries_report_unanswered(const struct queries *queries)
{
    int count = 0;

    for (int i = 0; i < queries->count; i++) {
        const struct asked_hnp *asked = queries->items[i];
        const char *why = asked->wire ? "does not answer; it may be stopped (try fg)"
                                      : "is of another release, and cannot be asked that; end its "
                                        "run with kill, or its cluster with --stop";

        if (!asked->wire && !asked->has_refused)
            continue;
        if (asked->address)
            complain("the muster with pid %d %s", socket_status_pid(asked->address), why);
        else
            complain("the cluster %s",
                     asked->wire ? "does not answer; its process may be stopped" : why);
        count++;
    }
    return count;
}

void queries_clear(struct queries *queries)
{
    for (int i = 0; i < queries->count; i++) {
        CLEANUP_FREE struct asked_hnp *asked = queries->items[i];

        wire_close(asked->wire);
        free(asked->answer ? asked->answer : text_close(&asked->text));
        strv_clear(&asked->runs);
        free(asked->address);
    }
    free(queries->items);
    event_base_free(queries->base);
}

static int choose_run(const struct queries *queries, char **id, struct error *err)
{
    const char *address = NULL;
    struct strv ids = {0};

    for (int i = 0; i < queries->count; i++) {
        const struct asked_hnp *asked = queries->items[i];

        for (int j = 0; j < asked->runs.count; j++) {
            if (*id && strcmp(asked->runs.items[j], *id) != 0)
                continue;
            strv_add(&ids, asked->runs.items[j]);
            address = asked->address;
        }
    }
    int fd = ids.count == 1 ? socket_connect(address) : -1, cause = ENOENT;

    /* Without an id, the run that the user means may be one of an HNP that has not told. */
    int unanswered = fd < 0 || *id == NULL ? queries_report_unanswered(queries) : 0;

    if (fd >= 0 && *id == NULL)
        *id = xstrdup(ids.items[0]);
    if (ids.count > 1) {
        CLEANUP_FREE char *list = strv_join(&ids, ", ");

        error_set(err, "you have %d runs here; give one of their ids: %s", ids.count, list);
        cause = EINVAL;
    } else if (fd < 0) {
        error_set(err, "no run of yours%s%s is active on this machine", *id ? " with the id " : "",
                  *id ? *id : "");
        cause = unanswered && ids.count == 0 ? ETIMEDOUT : ENOENT;
    }
    strv_clear(&ids);
    errno = cause;
    return fd;
}

int query_find_run(char **id, struct error *err)
{
    struct queries queries;
    int fd = -1;

    queries_init(&queries, query_message((struct query){QUERY_RUNS, .run = *id}));
    if (queries_add_all(&queries, err) == 0) {
        queries_await(&queries, true);
        fd = choose_run(&queries, id, err);
    }
    int cause = errno;

    queries_clear(&queries);
    errno = cause;
    return fd;
}
