/* hnp/debug: the gathering and merging of stacks, and the relay of a debugger's terminal. */
#include "tests/unit/hosts_that_obey.h"

/* Starts ranks 0 and 1 on a, and 2 and 3 on b; and then the command, with that run's id. */
static struct client *start(struct obeying_world *self, const char *command)
{
    struct client *job = world_submit(&self->world, "--keep-going -H a:2,b:2 x");
    char *line = xasprintf("%s %s", command, run_of(job->request)->id);

    world_settle(&self->world);
    struct client *client = world_submit(&self->world, line);

    world_settle(&self->world);
    free(line);
    return client;
}

/* The host's two ranks are in main(), and in the frames that the indexes choose. */
static void report_stacks(struct obeying_world *self, int host, int first, int second)
{
    struct stack_frame frames[] = {{"main", "x.c", 9, "/x", "0x1"},
                                   {"solve", "x.c", 5, "/x", "0x2"},
                                   {"spin", "x.c", 2, "/x", "0x3"}};
    struct stack_thread threads[] = {{7, "x", .frames = {(int[]){first, 0}, 2}},
                                     {8, "x", .frames = {(int[]){second, 0}, 2}}};
    struct stack_process processes[] = {{1, 2 * host, 7, "/x", &threads[0], .thread_count = 1},
                                        {1, 2 * host + 1, 8, "/x", &threads[1], .thread_count = 1}};

    reply_from(self, host,
               (struct message){MSG_STACKS, .stacks = {processes, 2, frames, .frame_count = 3}});
}

static void test_equal_stacks_are_merged_and_the_rarest_comes_first(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "--stacks");

    (void)state;
    report_stacks(self, 0, 1, 1);
    assert_non_null(client->request);
    report_stacks(self, 1, 1, 2);
    assert_true(client->request == NULL && client->status == 0);
    assert_string_equal(client_said(client), "rank 3 (b)   main (x.c:9) > spin (x.c:2)\n"
                                             "ranks 0-2    main (x.c:9) > solve (x.c:5)\n");
    obeying_free(self);
}

static void test_a_frame_that_a_host_has_not_sent_is_not_read(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "--stacks");

    (void)state;
    report_stacks(self, 0, 1, 1);
    report_stacks(self, 1, 1, 3);
    expect_said(client, "rank 3 (b)   not running\n");
    obeying_free(self);
}

static void test_a_host_that_is_silent_lost_or_failing_does_not_hide_the_others(void **state)
{
    const char *const reasons[] = {"its host does not answer", "it has ended meanwhile",
                                   "it is traced"};

    (void)state;
    for (int i = 0; i < COUNT_OF(reasons); i++) {
        struct obeying_world *self = obeying_create();
        struct client *client = start(self, "--stacks");

        report_stacks(self, 0, 1, 1);
        pass_time(self, 24);
        assert_non_null(client->request);
        if (i == 1)
            link_break(self->world.links[1]);
        if (i == 2)
            reply_from(self, 1,
                       (struct message){MSG_STACKS, .status = REPLY_FAILED, .problem = reasons[i]});
        pass_time(self, i == 0 ? 2 : 0);
        assert_null(client->request);
        expect_said(client, "ranks 2-3 (b)   not read: ");
        expect_said(client, reasons[i]);
        expect_said(client, "ranks 0-1 (a)   main (x.c:9) > solve (x.c:5)\n");
        obeying_free(self);
    }
}

static void test_a_reply_that_comes_after_the_user_has_left_is_dropped(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "--stacks");

    (void)state;
    request_lose_client(client->request);
    world_settle(&self->world);
    assert_null(client->request);
    report_stacks(self, 0, 1, 1);
    pass_time(self, 60);
    assert_false(self->world.links[0]->closed);
    obeying_free(self);
}

static struct client *start_gdb(struct obeying_world *self, int rank)
{
    struct client *client = start(self, "--debug 0");

    client_send_packet(client, (struct packet){PACKET_OPEN, FRAME_TERMINAL, .rank = rank});
    return client;
}

static void say_as_gdb(struct obeying_world *self, int host, struct packet packet)
{
    packet.kind = FRAME_TERMINAL;
    packet.stream = (uint32_t)self->world.hnp->context.last_id;
    link_say_packet(self->world.links[host], 1, packet);
    world_settle(&self->world);
}

static void test_the_terminal_leads_to_the_ranks_host_alone(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start_gdb(self, 3);

    (void)state;
    client_send_packet(client, (struct packet){PACKET_DATA, FRAME_TERMINAL, .data = {"bt", 2}});
    expect_packets(self, "b open 3\nb data 0\n");
    say_as_gdb(self, 0, (struct packet){PACKET_DATA, .data = {"forged", 6}});
    say_as_gdb(self, 1, (struct packet){PACKET_DATA, .data = {"(gdb) ", 6}});
    say_as_gdb(self, 1, (struct packet){PACKET_CLOSE, .value = 3});
    assert_string_equal(client_said(client), "(gdb) ");
    assert_true(client->request == NULL && client->status == 3);
    obeying_free(self);
}

static void test_gdb_is_ended_with_its_client_and_the_client_with_the_host(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start_gdb(self, 0);

    (void)state;
    request_lose_client(client->request);
    expect_packets(self, "a open 0\na close 0\n");
    obeying_free(self);

    self = obeying_create();
    client = start_gdb(self, 0);
    link_break(self->world.links[0]);
    world_settle(&self->world);
    assert_true(client->request == NULL && client->status == 255);
    obeying_free(self);
}

static void test_a_rank_that_does_not_exist_is_refused(void **state)
{
    (void)state;
    for (int rank = -1; rank <= 4; rank += 5) {
        struct obeying_world *self = obeying_create();
        struct client *client = start_gdb(self, rank);

        expect_packets(self, "");
        assert_int_equal(client->status, 2);
        expect_said(client, "; the last is 3");
        obeying_free(self);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_equal_stacks_are_merged_and_the_rarest_comes_first),
        cmocka_unit_test(test_a_frame_that_a_host_has_not_sent_is_not_read),
        cmocka_unit_test(test_a_host_that_is_silent_lost_or_failing_does_not_hide_the_others),
        cmocka_unit_test(test_a_reply_that_comes_after_the_user_has_left_is_dropped),
        cmocka_unit_test(test_the_terminal_leads_to_the_ranks_host_alone),
        cmocka_unit_test(test_gdb_is_ended_with_its_client_and_the_client_with_the_host),
        cmocka_unit_test(test_a_rank_that_does_not_exist_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
