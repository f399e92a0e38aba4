#include "client/debug.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "client/input.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/status.h"

struct debug_client {
    struct wire *wire; /* NULL after the end */
    struct client_input *input;
    bool has_terminal, is_raw;
    struct termios settings;
    int status;
};

static void tell(struct debug_client *client, struct terminal_message what, struct bytes data)
{
    if (client->wire)
        wire_send_message(client->wire, 0,
                          &(struct message){.type = MSG_TERMINAL, .data = data, .terminal = what});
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

static struct winsize window(void)
{
    struct winsize size = {0};

    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    return size;
}

static void on_input(void *owner, struct bytes data, int error)
{
    (void)error;
    tell(owner, (struct terminal_message){.ends_input = data.size == 0}, data);
}

static void take_terminal(struct debug_client *client, const struct message *message)
{
    struct bytes data = message->data;

    if (message->terminal.credit) {
        set_raw(client, true);
        input_allow(client->input, message->terminal.credit);
    }
    if (data.size && (fwrite(data.start, 1, data.size, stdout) < data.size || fflush(stdout) != 0))
        end(client, STATUS_FAILED);
    else if (data.size)
        tell(client, (struct terminal_message){.credit = 1}, (struct bytes){0});
}

static void on_closed(void *owner, const char *why)
{
    end(owner, STATUS_HOST_LOST);
    complain("lost the head node process: %s", why ? why : "it closed the connection");
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct debug_client *client = owner;
    struct message message = {0};
    struct error err;

    if (frame->kind != FRAME_MESSAGE) { /* the HNP's last words */
        set_raw(client, false);
        fwrite(frame->data.start, 1, frame->data.size, stderr);
    } else if (message_from_frame(frame, &message, &err) < 0) {
        on_closed(client, err.text);
    } else if (message.type == MSG_TERMINAL) {
        take_terminal(client, &message);
    } else if (message.type == MSG_EXIT) {
        end(client, message.exit.status);
    }
    message_release(&message);
}

static void on_signal(evutil_socket_t number, short what, void *owner)
{
    (void)what;
    if (number == SIGWINCH)
        tell(owner, (struct terminal_message){.rows = window().ws_row, .columns = window().ws_col},
             (struct bytes){0});
    else
        end(owner, STATUS_SIGNAL_BASE + number);
}

int client_debug(struct event_base *base, int fd, const struct message *submit, struct sender rank)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    static const int watched[] = {SIGWINCH, SIGINT, SIGTERM, SIGHUP};
    struct event *signals[COUNT_OF(watched)];
    struct debug_client client = {0};
    struct debug_message request = {
        .target = rank, .rows = window().ws_row, .columns = window().ws_col};

    client.has_terminal = tcgetattr(STDIN_FILENO, &client.settings) == 0;
    if (client.has_terminal)
        request.terminal = getenv("TERM") ? getenv("TERM") : "dumb";
    client.wire = wire_open(base, fd, fd, &handler, &client);
    client.input = input_new(base, false, on_input, &client);
    wire_send_message(client.wire, 0, submit);
    wire_send_message(client.wire, 0, &(struct message){.type = MSG_DEBUG, .debug = request});
    for (int i = 0; i < COUNT_OF(watched); i++)
        event_add(signals[i] = must_have(evsignal_new(base, watched[i], on_signal, &client)), NULL);
    while (client.wire)
        event_base_loop(base, EVLOOP_ONCE);
    for (int i = 0; i < COUNT_OF(watched); i++)
        event_free(signals[i]);
    input_free(client.input);
    return client.status;
}
