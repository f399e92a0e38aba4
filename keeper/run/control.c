#include "keeper/run/control.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/status.h"

static const double SECONDS_TO_MENTION = 5;

struct control_caller {
    LIST_ENTRY(control_caller) siblings;
    struct control *control;
    struct wire *wire;
    struct call call;
    struct event *reminder;
};

struct digest control_key(const struct local_run *run, const char *host)
{
    CLEANUP_FREE char *text = xasprintf("%s %s", run->spec->name, host);
    struct digest key = digest_of(text, strlen(text));

    key.text[32] = '\0';
    return key;
}

char *control_address(const struct local_run *run, const char *host)
{
    return xasprintf("@muster-keeper.%s", control_key(run, host).text);
}

static void say(struct control_caller *caller, const char *text)
{
    CLEANUP_FREE char *line = xasprintf("muster: %s\n", text);

    wire_send(caller->wire, &(struct frame){.kind = FRAME_STDERR, .data = {line, strlen(line)}});
}

static void on_reminder(int fd, short what, void *caller)
{
    (void)fd, (void)what;
    say(caller, "still waiting for the head, which is logging in to a host or is out of reach");
}

/* Answers as an HNP answers its own clients. */
static void on_reply(void *owner, const struct message *reply)
{
    struct control_caller *caller = owner;

    event_del(caller->reminder);
    if (reply->data.size)
        wire_send(caller->wire, &(struct frame){.kind = FRAME_STDOUT, .data = reply->data});
    if (reply->problem)
        say(caller, reply->problem);
    wire_send_message(caller->wire, 0,
                      &(struct message){.type = MSG_EXIT,
                                        .exit = {reply->status == REPLY_OK ? reply->exit.status
                                                                           : STATUS_HOST_LOST}});
}

static void on_closed(void *owner, const char *why)
{
    CLEANUP_FREE struct control_caller *caller = owner;

    (void)why;
    LIST_REMOVE(caller, siblings);
    call_cancel(&caller->call);
    event_free(caller->reminder);
    wire_close(caller->wire);
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct control_caller *caller = owner;
    struct message message;
    struct error ignored;

    if (frame->kind != FRAME_MESSAGE || message_from_frame(frame, &message, &ignored) < 0)
        return;
    if (message.type == MSG_SUBMIT && !message.is_reply) {
        call(&caller->call, &caller->control->run->uplink->hnp,
             &(struct message){.type = MSG_COMMAND, .query = message.submit.query}, NO_DEADLINE,
             on_reply, caller);
        timer_start(caller->reminder, SECONDS_TO_MENTION);
    }
    if (message.type == MSG_SIGNAL &&
        (message.signal.number == SIGINT || message.signal.number == SIGTERM ||
         message.signal.number == SIGHUP))
        wire_send_message(caller->wire, 0,
                          &(struct message){.type = MSG_EXIT,
                                            .exit = {STATUS_SIGNAL_BASE + message.signal.number}});
    message_release(&message);
}

static void on_connection(int listener, short what, void *owner)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct control *self = owner;
    int fd = socket_accept(listener);

    (void)what;
    if (fd < 0)
        return;
    struct control_caller *caller = xcalloc(1, sizeof *caller);

    caller->control = self;
    caller->wire = wire_open(self->run->base, fd, fd, &handler, caller);
    caller->reminder = timer_new(self->run->base, on_reminder, caller);
    LIST_INSERT_HEAD(&self->callers, caller, siblings);
}

void control_listen(struct control *self, const char *host)
{
    CLEANUP_FREE char *address = self->listener ? NULL : control_address(self->run, host);
    int fd = address ? socket_listen(address) : -1;

    if (fd >= 0)
        self->listener = watch_readable(self->run->base, fd, on_connection, self);
}

void control_clear(struct control *self)
{
    for (struct control_caller *caller = LIST_FIRST(&self->callers), *next; caller; caller = next) {
        next = LIST_NEXT(caller, siblings);
        on_closed(caller, NULL);
    }
    watch_close(self->listener);
}
