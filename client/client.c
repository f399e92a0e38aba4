#include "client/client.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "client/input.h"
#include "client/last_messages.h"
#include "client/output.h"
#include "client/prompt.h"
#include "client/remains.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/status.h"

/* After a terminating signal, output is dropped if a write blocks for this long. */
static const double stall_seconds = 1;

/* The first terminating signal asks the HNP to end the run, and the second to kill it. At the
 * third, the client exits without waiting for the HNP. */
enum {
    LAST_TERMINATION = 3
};

static const int forwarded[] = {SIGINT,  SIGTERM, SIGHUP,  SIGUSR1,
                                SIGUSR2, SIGALRM, SIGTSTP, SIGCONT};

struct client {
    const struct options *options;
    struct wire *wire; /* NULL once the run is over */
    struct peer hnp;
    struct stream stdio[FRAME_MESSAGE]; /* by their kind */
    struct client_input *input;
    struct client_output *output;
    struct prompt *prompt;
    struct last_messages last_messages;
    int question; /* the id of the MSG_ASK that awaits an answer */
    struct event *signals[NSIG];
    struct event *stall_timer;
    int terminations;
    int signal_status; /* 128 + the first terminating signal */
    bool stopping;     /* between SIGTSTP and SIGCONT */
    int status;        /* the run's status, from the HNP */
    int own_status;    /* the client's own failure; used if `status` is 0 */

    struct background *background;
    bool is_holding; /* output is kept in `held` until it is known whether the run detaches */
    struct packet *held;
    int held_count;
    char *run_id;           /* from MSG_DETACH; "" if the run does not detach */
    struct message remains; /* the latest MSG_REMAINS; its `remains.id` is NULL before the first */
};

static void send_frame(void *owner, struct frame *frame)
{
    struct client *client = owner;

    if (client->wire)
        wire_send(client->wire, frame);
}

static void end_run(struct client *client, int status)
{
    client->status = status;
    wire_close(client->wire);
    client->wire = NULL;
    input_free(client->input);
    client->input = NULL;
    prompt_free(client->prompt);
    client->prompt = NULL;
    output_progress(client->output, "");
}

static void fail_run(struct client *client, int status)
{
    if (client->own_status != 0)
        return;
    client->own_status = status;
    peer_send(&client->hnp, &(struct message){.type = MSG_EXIT, .exit.status = status});
}

static void on_failed(void *owner, int status, const char *why)
{
    struct client *client = owner;

    if (client->background && client->own_status == 0)
        error_set(&client->background->problem, "%s", why);
    fail_run(client, status);
}

static void on_input_failed(void *owner, int error)
{
    struct client *client = owner;

    output_complain(client->output, "cannot read stdin: %s", strerror(error));
    fail_run(client, STATUS_FAILED);
}

static void on_stall_timer(evutil_socket_t fd, short what, void *owner)
{
    struct client *client = owner;

    (void)fd, (void)what;
    if (output_abandon_stalled(client->output, stall_seconds) && client->own_status == 0)
        client->own_status = client->signal_status;
}

static void note_termination(struct client *client, int number)
{
    if (++client->terminations == 1) {
        struct timeval interval = clock_interval(stall_seconds / 4);

        client->signal_status = STATUS_SIGNAL_BASE + number;
        event_add(client->stall_timer, &interval);
    } else if (client->terminations == LAST_TERMINATION && client->wire) {
        end_run(client, client->signal_status);
    }
}

/* SIGSTOP, since a second SIGTSTP would come back to the handler. */
static void stop_if_asked(const struct client *client)
{
    if (client->stopping)
        raise(SIGSTOP);
}

static void on_signal(evutil_socket_t number, short what, void *owner)
{
    struct client *client = owner;

    (void)what;
    peer_send(&client->hnp, &(struct message){.type = MSG_SIGNAL, .signal.number = number});
    if (number == SIGINT || number == SIGTERM || number == SIGHUP)
        note_termination(client, number);
    if (number == SIGTSTP || number == SIGCONT)
        client->stopping = number == SIGTSTP;
    if (number == SIGTSTP && client->wire == NULL)
        stop_if_asked(client);
}

static void on_closed(void *owner, const char *why)
{
    struct client *client = owner;
    const char *cluster = client->options->cluster;

    why = why ? why : "it closed the connection";
    if (cluster)
        output_complain(client->output, "lost cluster %s: %s; see muster --cluster %s --status",
                        cluster, why, cluster);
    else
        output_complain(client->output, "lost the head node process: %s", why);
    if (client->background)
        client->background->is_lost = true;
    end_run(client, STATUS_HOST_LOST);
}

static void on_answer(void *owner, const char *text)
{
    struct client *client = owner;

    input_pause(client->input, false);
    peer_send(&client->hnp,
              &(struct message){MSG_ASK, client->question, .is_reply = true, .text = {text}});
}

static void ask(struct client *client, const struct message *message)
{
    client->question = message->id;
    input_pause(client->input, true);
    if (message->ask.kind != QUESTION_NOTICE) {
        prompt_ask(client->prompt, &message->ask);
        return;
    }
    output_complain(client->output, "%s: %s", message->ask.host, message->ask.prompt);
    on_answer(client, "");
}

/* While the run lasts, the loop must not wait for the disk. */
static void save_remains(struct client *client)
{
    const struct background *background = client->background;

    if (client->remains.remains.id == NULL || !background || background->is_resumed ||
        background->parent >= 0)
        return;
    CLEANUP_FREE char *path = remains_path(client->remains.remains.id),
                      *json = remains_encode(&client->remains);

    output_save(client->output, path, SPOOL_STORE, (struct bytes){json, strlen(json)});
}

static void take_remains(struct client *client, const struct message *message)
{
    message_release(&client->remains);
    message_copy(message, &client->remains);
    save_remains(client);
}

static void store_remains(struct client *client)
{
    const struct remains_message *remains = &client->remains.remains;
    struct error err;

    if (remains->id && remains_store(&client->remains, &err) < 0)
        complain("%s", err.text);
    if (remains->id && client->background &&
        (remains->host_count == 0 ||
         (remains->status == STATUS_CANCELLED && !remains_may_run(remains))))
        client->background->ranks_status = remains->status;
    message_release(&client->remains);
}

static int take_message(void *owner, struct message *message, struct error *err)
{
    struct client *client = owner;

    switch (message->type) {
    case MSG_SAVE:
        output_save(client->output, message->text.text, SPOOL_REPLACE, message->data);
        break;
    case MSG_REMAINS:
        take_remains(client, message);
        break;
    case MSG_PROGRESS:
        output_progress(client->output, message->text.text);
        break;
    case MSG_ASK:
        ask(client, message);
        break;
    case MSG_DETACH:
        free(client->run_id);
        client->run_id = xstrdup(message->text.text);
        output_progress(client->output, "");
        break;
    case MSG_SIGNAL:
        stop_if_asked(client);
        break;
    case MSG_EXIT:
        end_run(client, message->exit.status);
        break;
    default:
        return fail(err, "it sent a message that is not for a client");
    }
    return 0;
}

/* muster's own messages from before the run detaches go to the terminal, not to the record. */
static void take_output(struct client *client, const struct packet *packet)
{
    bool is_early_message =
        packet->job == 0 && packet->kind == FRAME_STDERR && client->run_id == NULL;

    if (packet->job == 0 && packet->kind == FRAME_STDERR)
        last_messages_add(&client->last_messages, packet->data);
    if (client->background && receipts_have(&client->background->received, packet)) {
        stream_consume(&client->stdio[packet->kind], (long)packet->data.size);
        return;
    }
    if (!client->is_holding || is_early_message) {
        output_write(client->output, packet);
        return;
    }
    struct packet *copy = APPEND(client->held, client->held_count);

    *copy = *packet;
    copy->shared = NULL;
    copy->data.start = xmemdup(packet->data.start, packet->data.size);
}

static void release_output(struct client *client)
{
    struct error err;

    if (client->run_id && client->run_id[0] &&
        background_leave_terminal(client->background, client->run_id, &err) < 0) {
        output_complain(client->output, "%s", err.text);
        fail_run(client, STATUS_FAILED);
    }
    if (client->background->parent < 0)
        output_use_record(client->output, client->background->files);
    save_remains(client);
    for (int i = 0; i < client->held_count; i++) {
        output_write(client->output, &client->held[i]);
        free((char *)client->held[i].data.start);
    }
    free(client->held);
    free(client->run_id);
    client->run_id = NULL;
    client->is_holding = false;
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct client *client = owner;

    if (packet->kind == FRAME_STDIN && client->input)
        input_take_credit(client->input);
    else if (packet->kind != FRAME_STDIN && packet->type == PACKET_DATA)
        take_output(client, packet);
}

/* The HNP opens stdin anew for each restart. */
static void rewind_input(struct client *client, uint32_t id)
{
    struct stream *stream = &client->stdio[FRAME_STDIN];
    struct error err;

    stream_open(stream, &client->hnp, client_stdio_terms(FRAME_STDIN, id), on_packet, client);
    if (client->input && input_rewind(client->input, &err) < 0)
        stream_close(stream, STATUS_FAILED, err.text);
    else
        stream_send(stream, (struct packet){.type = PACKET_OPENED});
}

static int take_packet(void *owner, const struct packet *packet, struct error *err)
{
    struct client *client = owner;

    if (packet->kind != FRAME_STDIN || packet->type != PACKET_OPEN)
        return stream_dispatch(&client->hnp, packet, err);
    rewind_input(client, packet->stream);
    return 0;
}

static void on_frame(void *owner, const struct frame *frame)
{
    static const struct peer_handler handler = {take_message, take_packet};
    struct client *client = owner;
    struct error err;

    if (peer_take_frame(&client->hnp, frame, &handler, client, &err) < 0)
        on_closed(client, err.text);
}

/* What was ignored at the start, as nohup and a shell's & arrange, stays ignored. */
static void watch_signal(struct client *client, struct event_base *base, int number)
{
    struct sigaction inherited;

    sigaction(number, NULL, &inherited);
    if (client->signals[number] || (inherited.sa_handler == SIG_IGN && number != SIGCONT))
        return;
    client->signals[number] = must_have(evsignal_new(base, number, on_signal, client));
    event_add(client->signals[number], NULL);
}

static void save_last_messages(struct client *client)
{
    struct background *background = client->background;

    if (background && background->parent < 0 && !background->is_resumed)
        error_set(&background->problem, "%s. %s", background->problem.text,
                  client->last_messages.text);
    else
        last_messages_repeat(&client->last_messages);
}

int client_run(struct event_base *base, struct wire *wire, const struct options *options,
               const struct message *first, struct background *background)
{
    static const struct wire_handler wire_handler = {on_frame, on_closed};
    struct client client = {.options = options,
                            .background = background,
                            .is_holding = background && !background->is_resumed};

    client.wire = wire;
    wire_set_handler(wire, &wire_handler, &client);
    client.hnp = (struct peer){send_frame, .owner = &client};
    for (enum frame_kind kind = FRAME_STDIN; kind <= FRAME_STDERR; kind++)
        stream_open(&client.stdio[kind], &client.hnp, client_stdio_terms(kind, 0), on_packet,
                    &client);
    client.output = output_new(base, &options->run.output, client.stdio, on_failed, &client);
    if (background && background->files.fds[RECEIPTS_FILE] >= 0)
        output_use_record(client.output, background->files);
    if (options->run.stdin_rank != STDIN_NONE)
        client.input = input_new(base, &client.stdio[FRAME_STDIN], run_may_restart(&options->run),
                                 on_input_failed, &client);
    client.stall_timer = must_have(event_new(base, -1, EV_PERSIST, on_stall_timer, &client));
    client.prompt = prompt_new(base, on_answer, &client);
    for (int i = 0; i < COUNT_OF(forwarded); i++)
        watch_signal(&client, base, forwarded[i]);
    for (int i = 0; i < options->signals.count; i++)
        watch_signal(&client, base, options->signals.items[i]);
    if (run_results(&options->run) != RESULTS_DISCARDED && background == NULL)
        last_messages_reserve_room(&client.last_messages);
    if (first)
        peer_send(&client.hnp, first);

    while (client.wire || !output_is_idle(client.output)) {
        event_base_loop(base, EVLOOP_ONCE);
        if (client.is_holding && (client.run_id || !client.wire) && output_is_idle(client.output))
            release_output(&client);
    }

    for (int i = 0; i < NSIG; i++)
        if (client.signals[i])
            event_free(client.signals[i]);
    event_free(client.stall_timer);
    if (output_lost_stderr(client.output) && client.last_messages.text[0] &&
        client.own_status == STATUS_FAILED)
        save_last_messages(&client);
    store_remains(&client);
    last_messages_clear(&client.last_messages);
    output_free(client.output);
    return client.status ? client.status : client.own_status;
}
