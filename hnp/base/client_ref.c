#include "hnp/base/client_ref.h"
#include "util/alloc.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    LOG_WINDOW = 18 << 20, /* the client's window, plus twice what all keepers may have in flight */
    OWN_TEXT_PIECE = 1 << 20,
};

static const double PROGRESS_INTERVAL = 0.25;

static void send_frame(void *owner, struct frame *frame)
{
    struct client_ref *client = owner;

    if (!client->lost)
        client->context->io.tell(client->handle, frame);
}

void client_connect(struct client_ref *client, stream_handler *handle, void *owner)
{
    client->peer = (struct peer){send_frame, client, .table = &client->context->calls};
    for (enum frame_kind kind = FRAME_STDIN; kind <= FRAME_STDERR; kind++)
        stream_open(&client->stdio[kind], &client->peer, client_stdio_terms(kind, 0), handle,
                    owner);
}

void client_print(struct client_ref *client, enum frame_kind stream, struct text *text)
{
    CLEANUP_FREE char *bytes = text_close(text);

    for (size_t at = 0; at < text->size; at += OWN_TEXT_PIECE) {
        struct bytes piece = {bytes + at, MIN(text->size - at, OWN_TEXT_PIECE)};

        stream_write(&client->stdio[stream], piece);
    }
}

void client_say(struct client_ref *client, const char *format, ...)
{
    struct text text;
    FILE *out = text_open(&text);
    va_list arguments;

    fputs("muster: ", out);
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fputc('\n', out);
    client_print(client, FRAME_STDERR, &text);
}

bool client_is_news(struct client_ref *client, const char *key)
{
    return table_put(&client->said, key, client) == NULL;
}

void client_log(struct client_ref *client, const struct log_message *log)
{
    size_t size = strlen(log->text);
    struct text text;

    /* Log messages have no flow control, so they are dropped while the reader is stalled. */
    if (size == 0 || client_unwritten(client, FRAME_STDERR) > LOG_WINDOW)
        return;
    CLEANUP_FREE char *lines =
        xasprintf("%s%s", log->text, log->text[size - 1] == '\n' ? "" : "\n");
    FILE *out = text_open(&text);

    if (client->repeats_help)
        fputs(lines, out);
    else if (log->topic)
        repeats_fold(&client->repeats, log->topic, lines, out);
    else
        repeats_filter(&client->repeats, (struct bytes){lines, strlen(lines)}, true, out);
    client_print(client, FRAME_STDERR, &text);
}

void client_expect_help(struct client_ref *client, const struct output_options *options)
{
    client->folds_stderr = !options->repeats_help && options->stderr_pattern == NULL;
}

/* Adds advice for failures that can be recognised only by a library's message on stderr. */
static void explain_known_errors(struct client_ref *client, struct bytes text)
{
    static const char cleared[] =
        "Open MPI says that when a wrapper has cleared its variables; "
        "have the wrapper pass on the environment (no env -i or --cleanenv)";
    static const struct {
        const char *words, *advice;
        bool advises_shipping;
    } known[] = {
        {"write_line failure : Bad file descriptor",
         .advice =
             "a wrapper has closed a rank's PMI_FD, as Python's subprocess does; add --pmi-port"},
        {": error while loading shared libraries: ",
         "a host lacks a library; --ship sends a program with all that it needs", true},
        {"\"plm_rsh_agent\" was set to a path", .advice = cleared},   /* Open MPI 4 without PATH */
        {"Unable to get the user home directory", .advice = cleared}, /* Open MPI 5 without HOME */
    };

    for (int i = 0; i < COUNT_OF(known); i++)
        if ((client->might_ship || !known[i].advises_shipping) &&
            memmem(text.start, text.size, known[i].words, strlen(known[i].words)) &&
            client_is_news(client, known[i].words))
            client_say(client, "%s", known[i].advice);
}

void client_tell_output(struct client_ref *client, const struct packet *output)
{
    struct packet shown = *output;
    struct text folded = {0};

    if (output->kind == FRAME_STDERR && client->folds_stderr && repeats_may_fold(output->data)) {
        repeats_filter(&client->repeats, output->data, false, text_open(&folded));
        text_close(&folded);
        shown.data = (struct bytes){folded.bytes, folded.size};
        shown.shared = NULL;
    }
    stream_send(&client->stdio[output->kind], shown);
    if (output->kind == FRAME_STDERR && shown.data.size)
        explain_known_errors(client, shown.data);
    free(folded.bytes);
}

static void on_answer(void *owner, const struct message *reply)
{
    struct client_ref *client = owner;

    client->has_answer = true;
    client->answer = xstrdup(reply->text.text);
}

void client_ask(struct client_ref *client, int id, const struct ask_message *question)
{
    client_show_progress(client, "");
    client->question = id;
    client->asked_at = client->context->now;
    call(&client->asking, &client->peer, &(struct message){.type = MSG_ASK, .ask = *question},
         NO_DEADLINE, on_answer, client);
}

void client_end_question(struct client_ref *client)
{
    if (client->question)
        client->typing_seconds += client->context->now - client->asked_at;
    call_cancel(&client->asking);
    free_secret(client->answer);
    client->answer = NULL;
    client->has_answer = false;
    client->question = 0;
}

bool client_progress_is_due(struct client_ref *client, double first)
{
    return context_is_due(client->context, first) &&
           context_is_due(client->context, client->progress_at);
}

void client_show_progress(struct client_ref *client, const char *text)
{
    if (*text || client->shows_progress)
        peer_send(&client->peer, &(struct message){.type = MSG_PROGRESS, .text = {text}});
    client->shows_progress = *text;
    if (*text)
        client->progress_at = client->context->now + PROGRESS_INTERVAL;
}

long client_unwritten(const struct client_ref *client, enum frame_kind kind)
{
    return client->stdio[kind].terms.window - client->stdio[kind].credit;
}

bool client_is_behind(const struct client_ref *client, enum frame_kind stream)
{
    return !client->lost && client->stdio[stream].credit < 0;
}

bool client_await_room(struct client_ref *client)
{
    client->is_awaited |= client_is_behind(client, FRAME_STDOUT);
    return !client->is_awaited;
}

void client_note_room(struct client_ref *client)
{
    if (client->is_awaited && !client_is_behind(client, FRAME_STDOUT)) {
        client->is_awaited = false;
        context_wake(client->context);
    }
}

enum rewind_state client_rewind_stdin(struct client_ref *client)
{
    if (client->rewind == REWIND_DONE) {
        client->rewind = REWIND_UNASKED;
        return REWIND_DONE;
    }
    if (client->rewind == REWIND_UNASKED) {
        struct stream *input = &client->stdio[FRAME_STDIN];

        client->rewind = REWIND_ASKED;
        stream_open(input, &client->peer, client_stdio_terms(FRAME_STDIN, input->terms.id + 1),
                    input->handle, input->owner);
        stream_send(input, (struct packet){.type = PACKET_OPEN});
    }
    return client->rewind;
}

void client_take_rewind(struct client_ref *client, const struct packet *answer)
{
    if (client->rewind != REWIND_ASKED)
        return;
    client->rewind = answer->type == PACKET_OPENED ? REWIND_DONE : REWIND_REFUSED;
    if (client->rewind == REWIND_REFUSED)
        client_say(client, "the job cannot start again: %.*s", (int)answer->data.size,
                   answer->data.start);
    context_wake(client->context);
}

void client_finish(struct client_ref *client, int status)
{
    struct text text;

    repeats_report(&client->repeats, text_open(&text));
    client_print(client, FRAME_STDERR, &text);
    client_end_question(client);
    client->context->io.finish(client->handle, status);
    table_clear(&client->said, NULL);
}
