#include "transport/connect/askpass.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/local/socket.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/status.h"

#define SOCKET_VARIABLE "MUSTER_ASKPASS_SOCKET"

struct askpass {
    askpass_handler *handler;
    void *owner;
    char *address;
    struct event *listener;
    struct wire *asker; /* the latest */
};

static void on_question(void *argument, const struct frame *frame)
{
    struct askpass *askpass = argument;
    struct message message;
    struct error ignored;

    if (message_from_frame(frame, &message, &ignored) < 0)
        return;
    if (message.type == MSG_ASK && !message.is_reply)
        askpass->handler(askpass->owner, &message.ask);
    message_release(&message);
}

static void on_asker_gone(void *argument, const char *why)
{
    struct askpass *askpass = argument;

    (void)why;
    wire_close(askpass->asker);
    askpass->asker = NULL;
}

static void on_connection(evutil_socket_t listener, short what, void *argument)
{
    static const struct wire_handler handler = {on_question, on_asker_gone};
    struct askpass *askpass = argument;
    int fd = socket_accept(listener);

    (void)what;
    if (fd < 0)
        return;
    wire_close(askpass->asker);
    askpass->asker = wire_open(event_get_base(askpass->listener), fd, fd, &handler, askpass);
}

struct askpass *askpass_open(struct event_base *base, askpass_handler *handler, void *owner)
{
    char *address;
    int fd = socket_listen_privately("askpass", &address);

    if (fd < 0)
        return NULL;
    struct askpass *askpass = xmalloc(sizeof *askpass);
    *askpass = (struct askpass){handler, owner, address,
                                .listener = watch_readable(base, fd, on_connection, askpass)};
    return askpass;
}

void askpass_close(struct askpass *askpass)
{
    if (askpass == NULL)
        return;
    watch_close(askpass->listener);
    wire_close(askpass->asker);
    free(askpass->address);
    free(askpass);
}

void askpass_add_variables(const struct askpass *askpass, struct strv *env)
{
    char program[32];

    snprintf(program, sizeof program, "/proc/%d/exe", getpid());
    env_set(env, "SSH_ASKPASS", program);
    env_set(env, "SSH_ASKPASS_REQUIRE", "force");
    env_set(env, SOCKET_VARIABLE, askpass->address);
    if (env_get(env, "DISPLAY") == NULL) /* what ssh goes by before 8.4 */
        env_set(env, "DISPLAY", "none");
}

void askpass_answer(struct askpass *askpass, const char *text)
{
    if (askpass->asker)
        wire_send_message(askpass->asker, 0,
                          &(struct message){MSG_ASK, .is_reply = true, .text = {text}});
}

bool askpass_is_wanted(int argc, char *const *argv)
{
    const char *program = getenv("SSH_ASKPASS");

    return argc == 2 && program && getenv(SOCKET_VARIABLE) && strcmp(argv[0], program) == 0;
}

/* Since 8.5, ssh starts a server's own prompts with "(user@host)". Before, a server could pose as a
 * key file, and be sent the passphrase that was typed for another host. */
static bool marks_server_prompts(pid_t ssh)
{
    char command[64];
    int major = 0, minor = 0;

    snprintf(command, sizeof command, "/proc/%d/exe -V 2>&1", ssh);
    FILE *version = popen(command, "re");
    if (version == NULL)
        return false;
    bool is_known = fscanf(version, "OpenSSH_%d.%d", &major, &minor) == 2;
    pclose(version);
    return is_known && major * 100 + minor >= 805;
}

static enum question_kind kind_of(const char *prompt)
{
    const char *hint = getenv("SSH_ASKPASS_PROMPT");

    if (hint)
        return strcmp(hint, "none") == 0 ? QUESTION_NOTICE : QUESTION_CONFIRM;
    if (starts_with(prompt, "Enter passphrase for key ") && marks_server_prompts(getppid()))
        return QUESTION_PASSPHRASE;
    return prompt[0] != '(' && (strstr(prompt, "(yes/no") || strstr(prompt, "'yes'"))
               ? QUESTION_CONFIRM
               : QUESTION_SECRET;
}

static void on_answer(void *status, const struct frame *frame)
{
    struct message message;
    struct error ignored;

    *(int *)status = STATUS_FAILED;
    if (message_from_frame(frame, &message, &ignored) < 0)
        return;
    if (message.type == MSG_ASK && message.is_reply && message.text.text &&
        puts(message.text.text) >= 0)
        *(int *)status = 0;
    message_release(&message);
}

static void on_link_gone(void *status, const char *why)
{
    (void)why;
    *(int *)status = STATUS_FAILED;
}

int askpass_main(const char *prompt)
{
    static const struct wire_handler handler = {on_answer, on_link_gone};
    struct message question = {.type = MSG_ASK, .ask = {kind_of(prompt), prompt, NULL, getppid()}};
    int fd = socket_connect(getenv(SOCKET_VARIABLE)), status = -1;

    if (fd < 0)
        return STATUS_FAILED;
    struct event_base *base = must_have(event_base_new());
    struct wire *wire = wire_open(base, fd, fd, &handler, &status);
    wire_send_message(wire, 0, &question);
    while (status < 0)
        event_base_loop(base, EVLOOP_ONCE);
    wire_close(wire);
    event_base_free(base);
    return status;
}
