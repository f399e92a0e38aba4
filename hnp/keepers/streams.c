#include "hnp/keepers/streams.h"

#include <sys/param.h>

#include "hnp/keepers/keeper_ref.h"
#include "util/limits.h"

enum {
    ALL_WINDOWS = 8 << 20, /* shared among the hosts, so a stalled reader costs bounded memory */
    LARGEST_WINDOW = 1 << 20,
    SMALLEST_WINDOW = 4 << 10,
    MOST_CLEARED = 4 << 20,
};

int output_window(int host_count)
{
    return MAX(SMALLEST_WINDOW, MIN(ALL_WINDOWS / host_count, LARGEST_WINDOW));
}

void output_credit(struct host *host, int run, enum frame_kind stream, int bytes)
{
    host_send(host, run, &(struct message){.type = MSG_CREDIT, .credit = {stream, bytes}});
}

void streams_init(struct keeper_set *set)
{
    for (int i = 0; i < COUNT_OF(set->streams.held_up); i++)
        TAILQ_INIT(&set->streams.held_up[i]);
    TAILQ_INIT(&set->streams.readers);
}

static void set_held_up(struct keeper_ref *keeper, enum frame_kind stream, bool is_held_up)
{
    struct keeper_output *output = &keeper->streams.outputs[stream];

    output->keeper = keeper;
    if (is_held_up && !output->is_held_up)
        TAILQ_INSERT_TAIL(&keeper->set->streams.held_up[stream], output, siblings);
    if (!is_held_up && output->is_held_up)
        TAILQ_REMOVE(&keeper->set->streams.held_up[stream], output, siblings);
    output->is_held_up = is_held_up;
}

/* Gives what is due, if the client can take more. Returns whether nothing more is. */
static bool repay(struct keeper_ref *keeper, enum frame_kind stream)
{
    struct keeper_set *set = keeper->set;
    struct keeper_output *output = &keeper->streams.outputs[stream];
    bool has_room = !client_is_behind(set->client, stream) || set->client->in_haste;

    if (has_room && output->owed >= keeper->window / 4) {
        output_credit(keeper->host, set->run, stream, output->owed);
        output->owed = 0;
    }
    if (has_room && output->waiting_line && set->streams.cleared[stream] < MOST_CLEARED) {
        host_send(
            keeper->host, set->run,
            &(struct message){.type = MSG_LONG_LINE, .credit = {stream, output->waiting_line}});
        set->streams.cleared[stream] += output->waiting_line;
        output->cleared_line += output->waiting_line;
        output->waiting_line = 0;
    }
    set_held_up(keeper, stream, output->waiting_line || output->owed >= keeper->window / 4);
    return !output->is_held_up;
}

/* In turn. Whoever stops the queue waits for a line that is on its way, or for the client. */
static void repay_stream(struct keeper_set *set, enum frame_kind stream)
{
    EACH (output, &set->streams.held_up[stream])
        if (output->keeper->host->link && !repay(output->keeper, stream))
            return;
}

void streams_drop_keeper(struct keeper_ref *keeper)
{
    if (keeper->streams.takes_stdin)
        TAILQ_REMOVE(&keeper->set->streams.readers, keeper, streams.readers);
    for (enum frame_kind stream = FRAME_STDOUT; stream <= FRAME_STDERR; stream++) {
        const struct keeper_output *output = &keeper->streams.outputs[stream];

        if (output->waiting_line && keeper->host->link) /* it was given up on, and may finish */
            host_send(
                keeper->host, keeper->set->run,
                &(struct message){.type = MSG_LONG_LINE, .credit = {stream, output->waiting_line}});
        set_held_up(keeper, stream, false);
        keeper->set->streams.cleared[stream] -= output->cleared_line;
        repay_stream(keeper->set, stream);
    }
}

int output_forward(struct keeper_ref *keeper, const struct frame *frame, struct error *err)
{
    struct client_ref *client = keeper->set->client;
    struct keeper_output *output = &keeper->streams.outputs[frame->kind];
    int size = (int)frame->data.size, cleared = MIN(size, output->cleared_line);

    if (output->owed > keeper->window + LIMIT_FRAME_BYTES / 2)
        return fail(err, "it sent output beyond its credit");
    output->owed += size - cleared;
    output->cleared_line -= cleared;
    keeper->set->streams.cleared[frame->kind] -= cleared;
    if (!client->in_haste || !client_is_behind(client, frame->kind))
        client_tell_output(client, frame);
    repay(keeper, frame->kind);
    if (cleared)
        repay_stream(keeper->set, frame->kind);
    return 0;
}

void output_take_long_line(struct keeper_ref *keeper, const struct credit_message *line)
{
    if (line->stream == FRAME_STDIN || line->bytes > LIMIT_FRAME_BYTES)
        return;
    keeper->streams.outputs[line->stream].waiting_line = line->bytes;
    set_held_up(keeper, line->stream, true);
    repay_stream(keeper->set, line->stream);
}

void output_repay(struct keeper_set *set)
{
    repay_stream(set, FRAME_STDOUT);
    repay_stream(set, FRAME_STDERR);
}

void output_written(struct keeper_set *set, const struct credit_message *credit)
{
    client_wrote(set->client, credit);
    repay_stream(set, credit->stream);
}

void input_connect(struct keeper_ref *keeper, int job)
{
    keeper->set->streams.reading_job = job;
    if (!keeper->streams.takes_stdin)
        TAILQ_INSERT_TAIL(&keeper->set->streams.readers, keeper, streams.readers);
    keeper->streams.takes_stdin = true;
}

void input_disconnect(struct keeper_set *set)
{
    EACH_BY (streams.readers, keeper, &set->streams.readers)
        keeper->streams.takes_stdin = false;
    TAILQ_INIT(&set->streams.readers);
}

void input_forward(struct keeper_set *set, const struct frame *frame)
{
    struct frame addressed = *frame;

    addressed.job = set->streams.reading_job;
    EACH_BY (streams.readers, keeper, &set->streams.readers) {
        keeper->streams.stdin_in_flight += (int)frame->data.size;
        keeper_ref_send_frame(keeper, &addressed);
    }
}

void input_taken(struct keeper_ref *keeper, int bytes)
{
    keeper->streams.stdin_in_flight -= MIN(bytes, keeper->streams.stdin_in_flight);
    input_grant(keeper->set);
}

void input_grant(struct keeper_set *set)
{
    int most = -1;

    EACH_BY (streams.readers, keeper, &set->streams.readers)
        most = MAX(most, keeper->streams.stdin_in_flight);
    int grant = STDIN_WINDOW - most - set->client->stdin_credit;
    if (most >= 0 && grant > 0)
        client_grant_stdin(set->client, grant);
}
