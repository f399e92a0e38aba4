#include "hnp/keepers/streams.h"

#include <limits.h>
#include <sys/param.h>

#include "hnp/keepers/keeper_ref.h"
#include "util/status.h"

enum {
    ALL_WINDOWS = 8 << 20, /* shared among the hosts, so a stalled reader costs bounded memory */
    LARGEST_WINDOW = 1 << 20,
    SMALLEST_WINDOW = 4 << 10,
    MOST_RESERVED = 4 << 20, /* for the long lines of all hosts */
};

int output_window(int host_count)
{
    return MAX(SMALLEST_WINDOW, MIN(ALL_WINDOWS / host_count, LARGEST_WINDOW));
}

static void set_held_up(struct keeper_output *output, bool is_held_up)
{
    struct set_streams *all = &output->keeper->set->streams;

    if (is_held_up && !output->is_held_up)
        TAILQ_INSERT_TAIL(&all->held_up[output->stream.terms.kind], output, siblings);
    if (!is_held_up && output->is_held_up)
        TAILQ_REMOVE(&all->held_up[output->stream.terms.kind], output, siblings);
    output->is_held_up = is_held_up;
}

static void count_reserved(struct keeper_output *output, long change)
{
    output->reserved += change;
    output->keeper->set->streams.reserved[output->stream.terms.kind] += change;
}

static bool has_room(const struct client_ref *client, enum frame_kind kind)
{
    return !client_is_behind(client, kind) || client->drops_output;
}

/* If the client has room, gives the keeper the credit and the reservation that it is owed. Returns
 * whether nothing more is owed. */
static bool return_credit(struct keeper_output *output)
{
    struct keeper_set *set = output->keeper->set;
    struct stream *stream = &output->stream;
    const struct hnp_io *io = &set->client->context->io;

    if (has_room(set->client, stream->terms.kind)) {
        if (set->spec->stall_timeout > 0 && stream->unread)
            set->streams.output_at = io->now(io->owner);
        stream_consume(stream, stream->unread);
        if (stream->wanted && set->streams.reserved[stream->terms.kind] < MOST_RESERVED) {
            count_reserved(output, stream->wanted);
            stream_grant_reservation(stream);
        }
    }
    set_held_up(output, stream->unread || stream->wanted);
    return !output->is_held_up;
}

/* Serves the queue in order, and stops at the first output that must still wait. */
static void serve_held_up(struct keeper_set *set, enum frame_kind kind)
{
    EACH (output, &set->streams.held_up[kind])
        if (!return_credit(output))
            return;
}

static void forward_output(struct keeper_output *output, const struct packet *packet)
{
    struct keeper_set *set = output->keeper->set;
    long was_reserved = MIN((long)packet->data.size, output->reserved);

    count_reserved(output, -was_reserved);
    if (!set->client->drops_output || !client_is_behind(set->client, packet->kind))
        client_tell_output(set->client, packet);
    return_credit(output);
    if (was_reserved)
        serve_held_up(set, packet->kind);
}

static void on_output(void *owner, const struct packet *packet)
{
    struct keeper_output *output = owner;

    if (packet->type == PACKET_DATA) {
        forward_output(output, packet);
        return;
    }
    bool is_open = stream_is_open(&output->stream);

    if (!is_open)
        count_reserved(output, -output->reserved);
    set_held_up(output, is_open);
    serve_held_up(output->keeper->set, packet->kind);
}

void output_connect(struct keeper_ref *keeper, int window)
{
    for (enum frame_kind kind = FRAME_STDOUT; kind <= FRAME_STDERR; kind++) {
        struct keeper_output *output = &keeper->streams.outputs[kind];

        output->keeper = keeper;
        stream_open(&output->stream, &keeper->peer, keeper_output_terms(kind, window), on_output,
                    output);
    }
}

void output_return_credit(struct keeper_set *set)
{
    serve_held_up(set, FRAME_STDOUT);
    serve_held_up(set, FRAME_STDERR);
}

void output_refuse(struct keeper_set *set)
{
    EACH_KEEPER (keeper, set) {
        keeper->has_left_spool = keeper->spool != NULL;
        for (enum frame_kind kind = FRAME_STDOUT; keeper->spool && kind <= FRAME_STDERR; kind++) {
            stream_close(&keeper->streams.outputs[kind].stream, STATUS_FAILED, NULL);
            on_output(&keeper->streams.outputs[kind], &(struct packet){PACKET_GONE, .kind = kind});
        }
    }
}

void input_grant(struct keeper_set *set)
{
    long room = TAILQ_EMPTY(&set->streams.readers) ? 0 : LONG_MAX;

    EACH_BY (streams.readers, keeper, &set->streams.readers)
        room = MIN(room, stream_room(&keeper->streams.input));
    stream_set_window(&set->client->stdio[FRAME_STDIN], room);
}

static void on_input_credit(void *owner, const struct packet *packet)
{
    struct keeper_ref *keeper = owner;

    (void)packet;
    if (!stream_is_open(&keeper->streams.input))
        TAILQ_REMOVE(&keeper->set->streams.readers, keeper, streams.readers);
    input_grant(keeper->set);
}

/* The stream's id is the job's number, since a restart's plan may overtake the last attempt's
 * stdin. */
void input_connect(struct keeper_ref *keeper, int job)
{
    if (!stream_is_open(&keeper->streams.input))
        TAILQ_INSERT_TAIL(&keeper->set->streams.readers, keeper, streams.readers);
    stream_open(&keeper->streams.input, &keeper->peer, keeper_stdin_terms(job), on_input_credit,
                keeper);
}

void input_disconnect(struct keeper_set *set)
{
    EACH_BY (streams.readers, keeper, &set->streams.readers)
        stream_drop(&keeper->streams.input);
    TAILQ_INIT(&set->streams.readers);
}

static void forward_input(struct keeper_set *set, const struct packet *packet)
{
    EACH_BY (streams.readers, keeper, &set->streams.readers) {
        if (packet->type == PACKET_END)
            stream_end(&keeper->streams.input);
        else
            stream_write(&keeper->streams.input, packet->data);
    }
    input_grant(set); /* first, or consuming would refill a window that has just shrunk */
    stream_consume(&set->client->stdio[FRAME_STDIN], (long)packet->data.size);
}

static void on_client_packet(void *owner, const struct packet *packet)
{
    struct keeper_set *set = owner;

    if (packet->kind != FRAME_STDIN) {
        client_note_room(set->client);
        serve_held_up(set, packet->kind);
    } else if (packet->type == PACKET_DATA || packet->type == PACKET_END) {
        forward_input(set, packet);
    } else {
        client_take_rewind(set->client, packet);
    }
}

void streams_init(struct keeper_set *set)
{
    for (int i = 0; i < COUNT_OF(set->streams.held_up); i++)
        TAILQ_INIT(&set->streams.held_up[i]);
    TAILQ_INIT(&set->streams.readers);
    client_connect(set->client, on_client_packet, set);
}
