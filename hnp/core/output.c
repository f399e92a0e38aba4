#include "hnp/core/output.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/core/node.h"
#include "hnp/core/post.h"
#include "util/limits.h"

enum {
    CLIENT_WINDOW = 2 << 20, /* of each stream; beyond it, keepers get no credit back */
    ALL_WINDOWS = 8 << 20,   /* shared among the hosts, so a stalled reader costs bounded memory */
    LARGEST_WINDOW = 1 << 20,
    SMALLEST_WINDOW = 4 << 10,
    OWN_TEXT_PIECE = 1 << 20,
};

static void tell_frame(struct run *run, const struct frame *frame)
{
    struct frame copy = *frame;

    if (run->client_lost)
        return;
    copy.run = 0;
    if (frame->kind != FRAME_MESSAGE)
        run->unwritten[frame->kind] += (long)frame->data.size;
    run->head->io.tell(run->client, &copy);
}

void run_tell(struct run *run, const struct message *message)
{
    struct frame frame;
    char *json = message_to_frame(message, 0, &frame);

    tell_frame(run, &frame);
    free(json);
}

void run_print(struct run *run, enum frame_kind stream, struct text *text)
{
    char *bytes = text_close(text);

    for (size_t at = 0; at < text->size; at += OWN_TEXT_PIECE) {
        size_t size = text->size - at < OWN_TEXT_PIECE ? text->size - at : OWN_TEXT_PIECE;

        tell_frame(run, &(struct frame){.kind = stream, .data = {bytes + at, size}});
    }
    free(bytes);
}

void run_say(struct run *run, const char *format, ...)
{
    struct text text;
    FILE *out = text_open(&text);
    va_list arguments;

    fputs("muster: ", out);
    va_start(arguments, format);
    vfprintf(out, format, arguments);
    va_end(arguments);
    fputc('\n', out);
    run_print(run, FRAME_STDERR, &text);
}

int output_window(int host_count)
{
    int window = ALL_WINDOWS / host_count;

    return window > LARGEST_WINDOW    ? LARGEST_WINDOW
           : window < SMALLEST_WINDOW ? SMALLEST_WINDOW
                                      : window;
}

static bool is_backed_up(const struct run *run, enum frame_kind stream)
{
    return !run->client_lost && run->unwritten[stream] > CLIENT_WINDOW;
}

void output_credit(struct node *node, int run, enum frame_kind stream, int bytes)
{
    node_send(node, run, &(struct message){.type = MSG_CREDIT, .credit = {stream, bytes}});
}

static void repay(struct post *post, enum frame_kind stream)
{
    struct run *run = post->run;

    if (post->owed[stream] < post->window / 4 || (is_backed_up(run, stream) && !run->interrupted))
        return;
    output_credit(post->node, run->id, stream, post->owed[stream]);
    post->owed[stream] = 0;
}

int output_forward(struct post *post, const struct frame *frame, struct error *err)
{
    struct run *run = post->run;

    if (post->owed[frame->kind] > post->window + LIMIT_FRAME_BYTES / 2)
        return fail(err, "it sent output beyond its credit");
    post->owed[frame->kind] += (int)frame->data.size;
    /* An interrupted run must end even if its reader never returns. */
    if (!run->interrupted || !is_backed_up(run, frame->kind))
        tell_frame(run, frame);
    repay(post, frame->kind);
    return 0;
}

void output_announce(struct job *job, int rank)
{
    const struct output_options *options = &job->run->options->run.output;
    struct frame frame = {.job = job->number, .rank = rank};

    if (options->stdout_pattern || options->stderr_pattern)
        for (frame.kind = FRAME_STDOUT; frame.kind <= FRAME_STDERR; frame.kind++)
            tell_frame(job->run, &frame);
}

void output_log(struct run *run, const struct log_message *log)
{
    size_t size = strlen(log->text);
    struct text text;

    /* Logs have no credit to hold them back, so a stalled reader loses the surplus. */
    if (size == 0 || run->unwritten[FRAME_STDERR] > CLIENT_WINDOW + ALL_WINDOWS * 2 ||
        (log->topic && table_put(&run->topics, log->topic, run)))
        return;
    fprintf(text_open(&text), "%s%s", log->text, log->text[size - 1] == '\n' ? "" : "\n");
    run_print(run, FRAME_STDERR, &text);
}

void output_repay(struct run *run)
{
    struct post *post;

    for (int at = 0; (post = post_next(run, &at));) {
        repay(post, FRAME_STDOUT);
        repay(post, FRAME_STDERR);
    }
}

void output_written(struct run *run, const struct credit_message *credit)
{
    bool was_backed_up = is_backed_up(run, credit->stream);

    run->unwritten[credit->stream] -= credit->bytes;
    if (was_backed_up && !is_backed_up(run, credit->stream))
        output_repay(run);
}

void input_forward(struct run *run, const struct frame *frame)
{
    struct post *post;

    run->stdin_credit -= (int)frame->data.size;
    for (int at = 0; (post = post_next(run, &at));) {
        if (post->takes_stdin) {
            post->stdin_in_flight += (int)frame->data.size;
            post_send_frame(post, frame);
        }
    }
}

void input_taken(struct post *post, int bytes)
{
    post->stdin_in_flight -= bytes < post->stdin_in_flight ? bytes : post->stdin_in_flight;
    input_grant(post->run);
}

void input_grant(struct run *run)
{
    struct post *post;
    int most = -1;

    for (int at = 0; (post = post_next(run, &at));)
        if (post->takes_stdin && post->stdin_in_flight > most)
            most = post->stdin_in_flight;
    int grant = STDIN_WINDOW - most - run->stdin_credit;
    if (most < 0 || grant <= 0)
        return;
    run->stdin_credit += grant;
    run_tell(run, &(struct message){.type = MSG_CREDIT, .credit = {FRAME_STDIN, grant}});
}
