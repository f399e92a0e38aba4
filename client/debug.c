#include "client/debug.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "client/input.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/status.h"

enum {
    WINDOW_BYTES = 16 << 10
};

struct debug_client {
    struct wire *wire; /* NULL after the end */
    struct peer hnp;
    struct stream terminal;
    struct client_input *input;
    bool has_terminal, is_raw;
    struct termios settings;
    int status;
};

static void send_frame(void *owner, struct frame *frame)
{
    struct debug_client *client = owner;

    if (client->wire)
        wire_send(client->wire, frame);
}

/* Raw, so that Ctrl-C and line editing are gdb's. */
static void set_raw(struct debug_client *client, bool is_raw)
{
    struct termios settings = client->settings;

    if (is_raw)
        cfmakeraw(&settings);
    if (client->has_terminal && is_raw != client->is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &settings);
    client->is_raw = is_raw;
}

static void end(struct debug_client *client, int status)
{
    set_raw(client, false);
    wire_close(client->wire);
    client->wire = NULL;
    client->status = status;
}

/* Rows and columns, packed as in the value of a terminal's PACKET_OPEN. */
static uint32_t terminal_size(void)
{
    struct winsize size = {0};

    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return (uint32_t)size.ws_row << 16 | size.ws_col;
}

static void on_input_failed(void *owner, int error)
{
    (void)error;
    stream_end(&((struct debug_client *)owner)->terminal);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct debug_client *client = owner;
    struct bytes data = packet->data;

    if (packet->type == PACKET_CREDIT) {
        set_raw(client, true);
        input_take_credit(client->input);
    } else if (packet->type == PACKET_DATA) {
        if (fwrite(data.start, 1, data.size, stdout) < data.size || fflush(stdout) != 0)
            end(client, STATUS_FAILED);
        stream_consume(&client->terminal, (long)data.size);
    }
}

static void on_closed(void *owner, const char *why)
{
    end(owner, STATUS_HOST_LOST);
    complain("lost the head node process: %s", why ? why : "it closed the connection");
}

static int take_message(void *client, struct message *message, struct error *err)
{
    (void)err;
    if (message->type == MSG_EXIT)
        end(client, message->exit.status);
    return 0;
}

static void on_frame(void *owner, const struct frame *frame)
{
    static const struct peer_handler handler = {.message = take_message};
    struct debug_client *client = owner;
    struct error err;

    if (frame->kind == FRAME_STDERR) { /* the HNP's own message, before it ends the session */
        set_raw(client, false);
        fwrite(frame->data.start, 1, frame->data.size, stderr);
    } else if (peer_take_frame(&client->hnp, frame, &handler, client, &err) < 0) {
        on_closed(client, err.text);
    }
}

static void on_signal(evutil_socket_t number, short what, void *owner)
{
    (void)what;
    if (number == SIGWINCH)
        stream_send(&((struct debug_client *)owner)->terminal,
                    (struct packet){PACKET_RESIZE, .value = terminal_size()});
    else
        end(owner, STATUS_SIGNAL_BASE + number);
}

static void open_terminal(struct debug_client *client, struct sender rank)
{
    const char *term = getenv("TERM"), *type = term && *term ? term : "dumb";

    stream_open(&client->terminal, &client->hnp, (struct stream_terms){.kind = FRAME_TERMINAL},
                on_packet, client);
    stream_send(&client->terminal,
                (struct packet){PACKET_OPEN, .value = terminal_size(), .job = rank.job,
                                .rank = rank.rank,
                                .data = {type, client->has_terminal ? strlen(type) : 0}});
    stream_set_window(&client->terminal, WINDOW_BYTES);
}

int client_debug(struct event_base *base, int fd, const struct message *submit, struct sender rank)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    static const int watched[] = {SIGWINCH, SIGINT, SIGTERM, SIGHUP};
    struct event *signals[COUNT_OF(watched)];
    struct debug_client client = {.hnp = {send_frame, .owner = &client}};

    client.has_terminal = tcgetattr(STDIN_FILENO, &client.settings) == 0;
    client.wire = wire_open(base, fd, fd, &handler, &client);
    client.input = input_new(base, &client.terminal, false, on_input_failed, &client);
    wire_send_message(client.wire, 0, submit);
    open_terminal(&client, rank);
    for (int i = 0; i < COUNT_OF(watched); i++)
        event_add(signals[i] = must_have(evsignal_new(base, watched[i], on_signal, &client)), NULL);
    while (client.wire)
        event_base_loop(base, EVLOOP_ONCE);
    for (int i = 0; i < COUNT_OF(watched); i++)
        event_free(signals[i]);
    input_free(client.input);
    return client.status;
}
