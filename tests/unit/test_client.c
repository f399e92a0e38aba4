/* The client in a child process, against an HNP that the test plays. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "client/client.h"
#include "tests/unit/mapper_support.h"
#include "transport/protocol/packet.h"
#include "transport/protocol/wire.h"

enum {
    BLOCK = 1 << 20,
    DEADLINE_SECONDS = 120
};

struct rig {
    struct event_base *base;
    struct wire *wire;
    pid_t client;
    int fds[3]; /* our ends of the client's stdin, stdout and stderr */
    long credit, input, messages[MSG_TYPE_COUNT], ends_of_input;
};

static void on_frame(void *owner, const struct frame *frame)
{
    struct rig *rig = owner;
    struct message message;
    struct packet packet;
    struct error err;

    if (frame->kind != FRAME_MESSAGE) {
        assert_int_equal(packet_from_frame(frame, &packet, &err), 0);
        rig->input += (long)packet.data.size;
        rig->ends_of_input += packet.type == PACKET_END;
        rig->credit += packet.value;
        return;
    }
    assert_int_equal(message_from_frame(frame, &message, &err), 0);
    rig->messages[message.type]++;
    message_release(&message);
}

static void on_closed(void *owner, const char *why)
{
    (void)owner, (void)why;
}

static _Noreturn void be_client(int socket_fd)
{
    static const struct options options;
    struct event_base *base = event_base_new();

    signal(SIGINT, SIG_DFL);
    int status = client_run(base, wire_open(base, socket_fd, socket_fd, NULL, NULL), &options,
                            &(struct message){.type = MSG_HEARTBEAT}, NULL);
    _exit(status);
}

static void await(struct rig *rig, const long *counter, long value)
{
    while (*counter < value)
        assert_int_equal(event_base_loop(rig->base, EVLOOP_ONCE), 0);
}

static void start(struct rig *rig)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    int sockets[2], pipes[3][2];

    *rig = (struct rig){0};
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets), 0);
    for (int fd = 0; fd < 3; fd++)
        assert_int_equal(pipe(pipes[fd]), 0);
    rig->client = fork();
    for (int fd = 0; fd < 3; fd++) {
        int theirs = pipes[fd][fd != STDIN_FILENO];

        rig->fds[fd] = pipes[fd][fd == STDIN_FILENO];
        if (rig->client == 0) {
            dup2(theirs, fd);
            close(rig->fds[fd]);
        }
        close(theirs);
    }
    close(sockets[rig->client == 0]);
    if (rig->client == 0)
        be_client(sockets[0]);
    rig->base = event_base_new();
    rig->wire = wire_open(rig->base, sockets[1], sockets[1], &handler, rig);
    await(rig, &rig->messages[MSG_HEARTBEAT], 1);
}

static void tell(struct rig *rig, struct message message)
{
    wire_send_message(rig->wire, 0, &message);
    wire_flush(rig->wire, DEADLINE_SECONDS);
}

static void grant_stdin(struct rig *rig, uint32_t bytes)
{
    struct packet_head head;
    struct frame frame =
        packet_to_frame(&(struct packet){PACKET_CREDIT, FRAME_STDIN, .value = bytes}, &head);

    wire_send(rig->wire, &frame);
    wire_flush(rig->wire, DEADLINE_SECONDS);
}

static void send_block(struct rig *rig)
{
    static const char block[BLOCK];

    wire_send(rig->wire, &(struct frame){.kind = FRAME_STDOUT, .job = 1, .data = {block, BLOCK}});
    wire_flush(rig->wire, DEADLINE_SECONDS);
}

static void expect_exit(struct rig *rig, int expected)
{
    int status;

    assert_int_equal(waitpid(rig->client, &status, 0), rig->client);
    assert_int_equal(status, expected << 8);
    wire_close(rig->wire);
    event_base_free(rig->base);
    for (int fd = 0; fd < 3; fd++)
        close(rig->fds[fd]);
}

static void output_is_written_before_the_exit(void **state)
{
    struct rig rig;
    char buffer[4096];
    long total = 0;

    (void)state;
    start(&rig);
    send_block(&rig);
    tell(&rig, (struct message){.type = MSG_EXIT, .exit.status = 7});
    for (ssize_t size; (size = read(rig.fds[STDOUT_FILENO], buffer, sizeof buffer)) > 0;)
        total += size;
    assert_int_equal(total, BLOCK);
    expect_exit(&rig, 7);
}

static void stdin_is_read_only_as_far_as_the_credit(void **state)
{
    struct rig rig;

    (void)state;
    start(&rig);
    assert_int_equal(write(rig.fds[STDIN_FILENO], "0123456789", 10), 10);
    grant_stdin(&rig, 4);
    await(&rig, &rig.input, 4);
    assert_int_equal(rig.input, 4);
    grant_stdin(&rig, 100);
    await(&rig, &rig.input, 10);
    assert_int_equal(rig.ends_of_input, 0);
    tell(&rig, (struct message){.type = MSG_EXIT});
    expect_exit(&rig, 0);
}

static void a_signal_frees_the_credit_of_a_stalled_reader(void **state)
{
    struct rig rig;

    (void)state;
    start(&rig);
    send_block(&rig);
    send_block(&rig);
    kill(rig.client, SIGINT);
    await(&rig, &rig.credit, 2 * BLOCK);
    assert_int_equal(rig.messages[MSG_SIGNAL], 1);
    tell(&rig, (struct message){.type = MSG_EXIT});
    expect_exit(&rig, 130);
}

static void the_third_signal_leaves_a_silent_hnp(void **state)
{
    struct rig rig;

    (void)state;
    start(&rig);
    for (int sent = 1; sent <= 2; sent++) {
        kill(rig.client, SIGTERM);
        await(&rig, &rig.messages[MSG_SIGNAL], sent);
    }
    kill(rig.client, SIGINT);
    expect_exit(&rig, 143);
}

static void a_vanished_hnp_is_reported(void **state)
{
    struct rig rig;
    char said[200] = "";

    (void)state;
    start(&rig);
    wire_close(rig.wire);
    rig.wire = NULL;
    assert_true(read(rig.fds[STDERR_FILENO], said, sizeof said - 1) > 0);
    assert_true(starts_with(said, "muster: lost"));
    expect_exit(&rig, 255);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(output_is_written_before_the_exit),
        cmocka_unit_test(stdin_is_read_only_as_far_as_the_credit),
        cmocka_unit_test(a_signal_frees_the_credit_of_a_stalled_reader),
        cmocka_unit_test(the_third_signal_leaves_a_silent_hnp),
        cmocka_unit_test(a_vanished_hnp_is_reported),
    };

    signal(SIGPIPE, SIG_IGN);
    alarm(DEADLINE_SECONDS);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
