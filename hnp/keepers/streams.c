#include "hnp/keepers/streams.h"

#include <sys/param.h>

#include "hnp/keepers/keeper_ref.h"
#include "util/limits.h"

enum {
    ALL_WINDOWS = 8 << 20, /* shared among the hosts, so a stalled reader costs bounded memory */
    LARGEST_WINDOW = 1 << 20,
    SMALLEST_WINDOW = 4 << 10,
};

int output_window(int host_count)
{
    return MAX(SMALLEST_WINDOW, MIN(ALL_WINDOWS / host_count, LARGEST_WINDOW));
}

void output_credit(struct host *host, int run, enum frame_kind stream, int bytes)
{
    host_send(host, run, &(struct message){.type = MSG_CREDIT, .credit = {stream, bytes}});
}

static void repay(struct keeper_ref *keeper, enum frame_kind stream)
{
    const struct client_ref *client = keeper->set->client;
    int *owed = &keeper->streams.owed[stream];

    if (*owed < keeper->window / 4 || (client_is_behind(client, stream) && !client->in_haste))
        return;
    output_credit(keeper->host, keeper->set->run, stream, *owed);
    *owed = 0;
}

int output_forward(struct keeper_ref *keeper, const struct frame *frame, struct error *err)
{
    struct client_ref *client = keeper->set->client;
    int *owed = &keeper->streams.owed[frame->kind];

    if (*owed > keeper->window + LIMIT_FRAME_BYTES / 2)
        return fail(err, "it sent output beyond its credit");
    *owed += (int)frame->data.size;
    if (!client->in_haste || !client_is_behind(client, frame->kind))
        client_tell_output(client, frame);
    repay(keeper, frame->kind);
    return 0;
}

void output_repay(struct keeper_set *set)
{
    EACH_KEEPER (keeper, set) {
        repay(keeper, FRAME_STDOUT);
        repay(keeper, FRAME_STDERR);
    }
}

void output_written(struct keeper_set *set, const struct credit_message *credit)
{
    bool was_behind = client_is_behind(set->client, credit->stream);

    client_wrote(set->client, credit);
    if (was_behind && !client_is_behind(set->client, credit->stream))
        output_repay(set);
}

void input_connect(struct keeper_ref *keeper)
{
    keeper->streams.takes_stdin = true;
}

void input_forward(struct keeper_set *set, const struct frame *frame)
{
    EACH_KEEPER (keeper, set) {
        if (keeper->streams.takes_stdin) {
            keeper->streams.stdin_in_flight += (int)frame->data.size;
            keeper_ref_send_frame(keeper, frame);
        }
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

    EACH_KEEPER (keeper, set)
        if (keeper->streams.takes_stdin)
            most = MAX(most, keeper->streams.stdin_in_flight);
    int grant = STDIN_WINDOW - most - set->client->stdin_credit;
    if (most >= 0 && grant > 0)
        client_grant_stdin(set->client, grant);
}
