/* hnp/network: the choice of interfaces, the probe of who reaches whom, and the tunnel's relay. */
#include "tests/unit/hosts_that_obey.h"

/* Host i has 10.0.0.(i+1), and with `has_docker` the same docker0 as all others. */
static struct client *start(struct obeying_world *self, const char *command_line, bool has_docker)
{
    struct client *client = world_submit(&self->world, command_line);

    hnp_advance(self->world.hnp);
    for (int i = 0; i < self->world.link_count; i++) {
        struct link *link = self->world.links[i];
        char *address = xasprintf("10.0.0.%d/24", i + 1);
        struct interface interfaces[] = {{"eth0", .address = address},
                                         {"docker0", .address = "172.17.0.1/16"}};

        link_greet_with(
            link, link->name,
            (struct host_network){link->name, interfaces, .interface_count = 1 + has_docker});
        free(address);
    }
    world_settle(&self->world);
    return client;
}

static const struct message *last(struct obeying_world *self, int host, enum message_type type)
{
    return last_request(self->world.links[host], type);
}

static void report_dial(struct obeying_world *self, int host, enum dial_result result)
{
    CLEANUP_FREE char *source = xasprintf("10.0.0.%d", host + 1);
    struct dial_outcome outcome = {result, .source = source};

    assert_int_equal(last(self, host, MSG_DIAL)->dial.target_count, 1);
    reply_from(self, host, (struct message){MSG_DIAL, .dialled = {&outcome, 1}});
}

/* For two hosts: the first never reaches the second, in either round. */
static void report_wall(struct obeying_world *self)
{
    report_dial(self, 1, DIAL_OPEN);
    report_dial(self, 0, DIAL_SILENT);
    assert_false(last(self, 0, MSG_DIAL)->dial.is_hasty);
    report_dial(self, 0, DIAL_SILENT);
}

static void connect_ranks(struct obeying_world *self)
{
    for (int i = 0; i < self->world.link_count; i++)
        link_say(self->world.links[i], 1,
                 &(struct message){MSG_RANK, .from = {1, i}, .rank.state = RANK_CONNECTED});
}

static void test_ranks_are_kept_off_an_address_that_all_hosts_have(void **state)
{
    (void)state;
    for (int has_docker = 0; has_docker <= 1; has_docker++) {
        struct obeying_world *self = obeying_create();

        start(self, "-H a,b x", has_docker);
        assert_int_equal(last(self, 1, MSG_PLAN)->id, 0);
        report_dial(self, 0, DIAL_OPEN);
        report_dial(self, 1, DIAL_OPEN);
        const struct strv *variables = &last_request(self->world.links[1], MSG_PLAN)->plan.network;

        if (has_docker)
            assert_string_equal(env_get(variables, "OMPI_MCA_btl_tcp_if_include"), "eth0");
        else
            assert_int_equal(variables->count, 0);
        obeying_free(self);
    }
}

static void test_a_healthy_cluster_takes_one_probe_for_each_host(void **state)
{
    struct obeying_world *self = obeying_create();

    (void)state;
    start(self, "-H a,b,c,d,e,f,g,h,i,j,k,l x", true);
    for (int i = 0; i < 12; i++) {
        CLEANUP_FREE char *next = xasprintf("10.0.0.%d", (i + 1) % 12 + 1);

        assert_string_equal(last(self, i, MSG_DIAL)->dial.targets[0].address, next);
        report_dial(self, i, DIAL_OPEN);
    }
    for (int i = 0; i < 12; i++) /* the last MSG_LISTEN closes the listener */
        assert_true(last(self, i, MSG_PLAN)->id && !last(self, i, MSG_PLAN)->plan.tunnel &&
                    last(self, i, MSG_LISTEN)->id == 0);
    obeying_free(self);
}

static void test_hosts_are_probed_while_others_log_in(void **state)
{
    struct obeying_world *self = obeying_create();
    struct interface interfaces[] = {{"eth0", .address = "10.0.0.1/24"},
                                     {"eth0", .address = "10.0.0.2/24"}};

    (void)state;
    world_submit(&self->world, "-H a,b,c x");
    hnp_advance(self->world.hnp);
    for (int i = 0; i < 2; i++)
        link_greet_with(self->world.links[i], self->world.links[i]->name,
                        (struct host_network){self->world.links[i]->name, &interfaces[i],
                                              .interface_count = 1});
    self->world.links[2]->greeted = true; /* so that it stays silent */
    world_settle(&self->world);
    assert_true(last(self, 0, MSG_DIAL)->id && last(self, 1, MSG_DIAL)->id);
    obeying_free(self);
}

static void test_a_check_does_not_wait_for_a_lost_host(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "--check -H a,b", false);

    (void)state;
    report_dial(self, 0, DIAL_OPEN);
    link_break(self->world.links[1]);
    world_settle(&self->world);
    assert_true(client->request == NULL && client->status == 255);
    obeying_free(self);
}

/* Host 0 cannot reach host 3, which are not neighbours in the ring. */
static void answer_all_dials(struct link *link, int run, const struct message *message)
{
    CLEANUP_FREE char *source = xasprintf("10.0.0.%d", link->name[0] - 'a' + 1);
    struct dial_outcome outcome = {DIAL_OPEN, .source = source};

    obey(link, run, message);
    if (message->type != MSG_DIAL)
        return;
    if (link->name[0] == 'a' && strcmp(message->dial.targets[0].address, "10.0.0.4") == 0)
        outcome.result = DIAL_REFUSED;
    link_say(link, 0,
             &(struct message){MSG_DIAL, message->id, .is_reply = true, .dialled = {&outcome, 1}});
}

static void test_a_check_finds_the_pair_that_a_run_would_miss(void **state)
{
    struct obeying_world *self = obeying_create();

    (void)state;
    self->world.hear = answer_all_dials;
    struct client *client = start(self, "--check -H a,b,c,d,e,f,g,h", false);

    assert_true(client->request == NULL && client->status == 1);
    expect_said(client, "(56 paths tried)");
    expect_said(client, "a cannot reach d at 10.0.0.4 on eth0: refused");
    expect_said(client, "give it --network ssh");
    obeying_free(self);
}

static void test_a_dead_end_ends_only_a_job_that_uses_mpi(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "--iface eth0 -H a,b -n 2 --map-by node x", false);

    (void)state;
    report_wall(self);
    pass_time(self, 60);
    connect_ranks(self);
    pass_time(self, 4.9);
    assert_false(client->request->killed);
    assert_true(hnp_advance(self->world.hnp) <= self->world.now + 0.11);
    pass_time(self, 0.2);
    pass_time(self, 1);
    assert_true(client->request->killed);
    expect_said(client, "no way to each other: a cannot reach b at 10.0.0.2 on eth0: no answer");
    obeying_free(self);
}

static void send_to(struct obeying_world *self, int from, enum packet_type type, int host)
{
    link_say_packet(self->world.links[from], 1,
                    (struct packet){type, FRAME_TUNNEL, 2, .host = host});
}

static void test_the_relay_names_the_sender_and_tells_of_hosts_that_are_gone(void **state)
{
    struct obeying_world *self = obeying_create();

    (void)state;
    start(self, "--network ssh --keep-going -H a,b,c -n 3 --map-by node x", false);
    expect_packets(self, "a hosts 1\nb hosts 2\nc hosts 3\n");
    send_to(self, 0, PACKET_DATA, 3);
    expect_packets(self, "c data 1\n");
    send_to(self, 0, PACKET_OPEN, 9);
    send_to(self, 0, PACKET_DATA, 9);
    expect_packets(self, "a gone 9\n");
    send_to(self, 2, PACKET_GONE, 1); /* which only the HNP may say */
    expect_packets(self, "a gone 3\nb gone 3\n");
    send_to(self, 1, PACKET_DATA, -1);
    expect_packets(self, "a gone 2\n");
    obeying_free(self);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ranks_are_kept_off_an_address_that_all_hosts_have),
        cmocka_unit_test(test_a_healthy_cluster_takes_one_probe_for_each_host),
        cmocka_unit_test(test_hosts_are_probed_while_others_log_in),
        cmocka_unit_test(test_a_check_does_not_wait_for_a_lost_host),
        cmocka_unit_test(test_a_check_finds_the_pair_that_a_run_would_miss),
        cmocka_unit_test(test_a_dead_end_ends_only_a_job_that_uses_mpi),
        cmocka_unit_test(test_the_relay_names_the_sender_and_tells_of_hosts_that_are_gone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
