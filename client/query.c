#include "client/query.h"

#include <errno.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "transport/local/socket.h"

enum {
    SECONDS_TO_ANSWER = 5
};

static void on_closed(void *argument, const char *why)
{
    struct query *query = argument;
    const char *enough = query->all->enough;

    (void)why;
    wire_close(query->wire);
    query->wire = NULL;
    if (--query->all->unanswered == 0 || (enough && query->answer && strstr(query->answer, enough)))
        event_base_loopbreak(query->all->base);
}

/* The only message that follows the text is MSG_EXIT. */
static void on_frame(void *argument, const struct frame *frame)
{
    struct query *query = argument;

    if (frame->kind == FRAME_STDOUT)
        fwrite(frame->data.start, 1, frame->data.size, query->text.file);
    if (frame->kind != FRAME_MESSAGE)
        return;
    if (ftell(query->text.file) > 0)
        query->answer = text_close(&query->text);
    on_closed(query, NULL);
}

void queries_init(struct queries *queries, struct strv argv)
{
    *queries = (struct queries){.base = must_have(event_base_new()), .argv = argv};
}

void queries_add(struct queries *queries, int fd, const char *address)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct query *query = *APPEND(queries->items, queries->count) = xcalloc(1, sizeof *query);
    struct submit_message submit = {.build = "", .argv = queries->argv, .cwd = "/"};

    query->all = queries;
    query->address = xstrdup(address);
    query->wire = wire_open(queries->base, fd, fd, &handler, query);
    text_open(&query->text);
    queries->unanswered++;
    wire_send_message(query->wire, 0, &(struct message){.type = MSG_SUBMIT, .submit = submit});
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

void queries_await(struct queries *queries, bool is_patient)
{
    if (queries->count == 0)
        return;
    if (!is_patient)
        event_base_loopexit(queries->base, &(struct timeval){.tv_sec = SECONDS_TO_ANSWER});
    event_base_dispatch(queries->base);
}

void queries_name_the_silent(const struct queries *queries)
{
    for (int i = 0; i < queries->count; i++) {
        const struct query *query = queries->items[i];

        if (query->wire && query->address)
            complain("the muster with pid %d does not answer; it may be stopped (try fg)",
                     socket_status_pid(query->address));
        else if (query->wire)
            complain("the cluster does not answer; its process may be stopped");
    }
}

void queries_clear(struct queries *queries)
{
    for (int i = 0; i < queries->count; i++) {
        struct query *query = queries->items[i];

        wire_close(query->wire);
        free(query->answer ? query->answer : text_close(&query->text));
        free(query->address);
        free(query);
    }
    free(queries->items);
    event_base_free(queries->base);
}

/* Adds those that are `wanted`, or all. Returns whether there was one. */
static bool add_run_ids(struct strv *ids, const char *status, const char *wanted)
{
    json_t *launcher = status ? json_loads(status, 0, NULL) : NULL, *run;
    int before = ids->count;
    size_t i;

    json_array_foreach (json_object_get(launcher, "runs"), i, run) {
        const char *id = json_string_value(json_object_get(run, "id"));

        if (id && (wanted == NULL || strcmp(id, wanted) == 0))
            strv_add(ids, id);
    }
    json_decref(launcher);
    return ids->count > before;
}

static int choose_run(const struct queries *queries, char **id, struct error *err)
{
    const char *address = NULL;
    struct strv ids = {0};

    for (int i = 0; i < queries->count; i++)
        if (add_run_ids(&ids, queries->items[i]->answer, *id))
            address = queries->items[i]->address;
    int fd = ids.count == 1 ? socket_connect(address) : -1, cause = ENOENT;

    if (fd >= 0 && *id == NULL)
        *id = xstrdup(ids.items[0]);
    if (ids.count > 1) {
        char *list = strv_join(&ids, ", ");

        error_set(err, "you have %d runs here; give one of their ids: %s", ids.count, list);
        free(list);
        cause = EINVAL;
    } else if (fd < 0) {
        queries_name_the_silent(queries);
        error_set(err, "no run of yours%s%s is active on this machine", *id ? " with the id " : "",
                  *id ? *id : "");
        cause = queries->unanswered && ids.count == 0 ? ETIMEDOUT : ENOENT;
    }
    strv_clear(&ids);
    errno = cause;
    return fd;
}

int query_find_run(char **id, struct error *err)
{
    char *enough = *id ? xasprintf("\"id\":\"%s\"", *id) : NULL;
    struct queries queries;
    int fd = -1;

    queries_init(&queries, (struct strv){(char *[]){"--status", "--json"}, 2});
    queries.enough = enough;
    if (queries_add_all(&queries, err) == 0) {
        queries_await(&queries, false);
        fd = choose_run(&queries, id, err);
    }
    int cause = errno;

    queries_clear(&queries);
    free(enough);
    errno = cause;
    return fd;
}
