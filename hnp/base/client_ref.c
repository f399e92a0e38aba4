#include "hnp/base/client_ref.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    CLIENT_WINDOW = 2 << 20, /* of each stream; beyond it, keepers get no credit back */
    LOG_WINDOW = 18 << 20,   /* that, and twice what all keepers may have in flight */
    OWN_TEXT_PIECE = 1 << 20,
};

static const double PROGRESS_INTERVAL = 0.25;

void client_tell_frame(struct client_ref *client, const struct frame *frame)
{
    struct frame copy = *frame;

    if (client->lost)
        return;
    copy.run = 0;
    if (frame->kind != FRAME_MESSAGE)
        client->unwritten[frame->kind] += (long)frame->data.size;
    client->context->io.tell(client->handle, &copy);
}

void client_tell(struct client_ref *client, const struct message *message)
{
    struct frame frame;
    char *json = message_to_frame(message, 0, &frame);

    client_tell_frame(client, &frame);
    free(json);
}

void client_print(struct client_ref *client, enum frame_kind stream, struct text *text)
{
    char *bytes = text_close(text);

    for (size_t at = 0; at < text->size; at += OWN_TEXT_PIECE) {
        struct bytes piece = {bytes + at, MIN(text->size - at, OWN_TEXT_PIECE)};

        client_tell_frame(client, &(struct frame){.kind = stream, .data = piece});
    }
    free(bytes);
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

    /* Logs have no credit to hold them back, so a stalled reader loses the surplus. */
    if (size == 0 || client->unwritten[FRAME_STDERR] > LOG_WINDOW)
        return;
    char *lines = xasprintf("%s%s", log->text, log->text[size - 1] == '\n' ? "" : "\n");
    FILE *out = text_open(&text);

    if (client->repeats_help)
        fputs(lines, out);
    else if (log->topic)
        repeats_fold(&client->repeats, log->topic, lines, out);
    else
        repeats_filter(&client->repeats, (struct bytes){lines, strlen(lines)}, true, out);
    client_print(client, FRAME_STDERR, &text);
    free(lines);
}

void client_expect_help(struct client_ref *client, const struct output_options *options)
{
    client->folds_stderr = !options->repeats_help && options->stderr_pattern == NULL;
}

/* Only MPICH's own words tell this failure from any other. */
static void explain_closed_pmi(struct client_ref *client, struct bytes text)
{
    static const char words[] = "write_line failure : Bad file descriptor";
    if (client->was_told_of_pmi_port || !memmem(text.start, text.size, words, sizeof words - 1))
        return;
    client->was_told_of_pmi_port = true;
    client_say(client,
               "a wrapper has closed a rank's PMI_FD, as Python's subprocess does; add --pmi-port");
}

static void explain_missing_library(struct client_ref *client, struct bytes text)
{
    static const char words[] = ": error while loading shared libraries: ";

    if (client->might_ship && memmem(text.start, text.size, words, sizeof words - 1) &&
        client_is_news(client, words))
        client_say(client, "a host lacks a library; --ship sends a program with all that it needs");
}

/* Without PATH or HOME, Open MPI fails before a keeper can see that it is on its own. */
static void explain_cleared_variables(struct client_ref *client, struct bytes text)
{
    static const char *const signs[] = {"\"plm_rsh_agent\" was set to a path", /* 4 */
                                        "Unable to get the user home directory" /* 5 */};

    for (int i = 0; i < COUNT_OF(signs); i++)
        if (memmem(text.start, text.size, signs[i], strlen(signs[i])) &&
            client_is_news(client, signs[i]))
            client_say(client, "Open MPI says that when a wrapper has cleared its variables; have "
                               "the wrapper pass on the environment (no env -i or --cleanenv)");
}

void client_tell_output(struct client_ref *client, const struct frame *frame)
{
    struct frame shown = *frame;
    struct text folded = {0};

    if (frame->kind == FRAME_STDERR && client->folds_stderr && repeats_may_fold(frame->data)) {
        repeats_filter(&client->repeats, frame->data, false, text_open(&folded));
        text_close(&folded);
        shown.data = (struct bytes){folded.bytes, folded.size};
    }
    client_tell_frame(client, &shown);
    if (frame->kind == FRAME_STDERR) {
        explain_closed_pmi(client, shown.data);
        explain_missing_library(client, shown.data);
        explain_cleared_variables(client, shown.data);
    }
    free(folded.bytes);
}

void client_ask(struct client_ref *client, int id, const struct ask_message *question)
{
    client_show_progress(client, "");
    client->question = id;
    client->asked_at = client->context->now;
    client_tell(client, &(struct message){.type = MSG_ASK, .id = id, .ask = *question});
}

void client_take_answer(struct client_ref *client, const struct message *reply)
{
    if (client->question == 0 || reply->id != client->question || client->has_answer)
        return;
    client->has_answer = true;
    client->answer = xstrdup(reply->reply.text);
}

void client_end_question(struct client_ref *client)
{
    if (client->question)
        client->typing_seconds += client->context->now - client->asked_at;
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
        client_tell(client, &(struct message){.type = MSG_PROGRESS, .text = {text}});
    client->shows_progress = *text;
    if (*text)
        client->progress_at = client->context->now + PROGRESS_INTERVAL;
}

bool client_is_behind(const struct client_ref *client, enum frame_kind stream)
{
    return !client->lost && client->unwritten[stream] > CLIENT_WINDOW;
}

bool client_await_room(struct client_ref *client)
{
    client->is_awaited |= client_is_behind(client, FRAME_STDOUT);
    return !client->is_awaited;
}

void client_wrote(struct client_ref *client, const struct credit_message *credit)
{
    client->unwritten[credit->stream] -= credit->bytes;
    if (client->is_awaited && !client_is_behind(client, FRAME_STDOUT)) {
        client->is_awaited = false;
        context_wake(client->context);
    }
}

void client_grant_stdin(struct client_ref *client, int bytes)
{
    client->stdin_credit += bytes;
    client_tell(client, &(struct message){.type = MSG_CREDIT, .credit = {FRAME_STDIN, bytes}});
}

bool client_spend_stdin(struct client_ref *client, size_t bytes)
{
    if ((long)bytes > client->stdin_credit)
        return false;
    client->stdin_credit -= (int)bytes;
    return true;
}

enum rewind_state client_rewind_stdin(struct client_ref *client)
{
    if (client->rewind == REWIND_DONE) {
        client->rewind = REWIND_UNASKED;
        return REWIND_DONE;
    }
    if (client->rewind == REWIND_UNASKED) {
        client->rewind = REWIND_ASKED;
        client_tell(client, &(struct message){.type = MSG_REWIND, .text = {""}});
    }
    return client->rewind;
}

void client_take_rewind(struct client_ref *client, const char *problem)
{
    if (client->rewind != REWIND_ASKED)
        return;
    client->stdin_credit = 0;
    client->rewind = *problem ? REWIND_REFUSED : REWIND_DONE;
    if (*problem)
        client_say(client, "the job cannot start again: %s", problem);
}

void client_hasten(struct client_ref *client)
{
    client->in_haste = true;
}

void client_lose(struct client_ref *client)
{
    client->lost = true;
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
