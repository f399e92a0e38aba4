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

static void expect_dials(struct obeying_world *self, int host, const char *expected)
{
    const struct dial_message *dial = &last_request(self->world.links[host], MSG_DIAL)->dial;
    struct text text;

    text_open(&text);
    for (int i = 0; i < dial->target_count; i++)
        fprintf(text.file, "%s%s:%d", i ? " " : "", dial->targets[i].address,
                dial->targets[i].port);
    assert_string_equal(text_close(&text), expected);
    free(text.bytes);
}

static void report_dial(struct obeying_world *self, int host, int result)
{
    reply_from(self, host, (struct message){MSG_DIAL, .dialled = {{&result, 1}}});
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
        const struct strv *variables = &last_request(self->world.links[1], MSG_PLAN)->plan.network;

        if (has_docker)
            assert_string_equal(env_get(variables, "OMPI_MCA_btl_tcp_if_include"), "eth0");
        else
            assert_int_equal(variables->count, 0);
        obeying_free(self);
    }
}

static void test_each_host_dials_only_the_next_eight(void **state)
{
    struct obeying_world *self = obeying_create();

    (void)state;
    start(self, "--check -H a,b,c,d,e,f,g,h,i,j,k,l", true);
    expect_dials(self, 9,
                 "10.0.0.11:49151 10.0.0.12:49151 10.0.0.1:49151 10.0.0.2:49151 10.0.0.3:49151 "
                 "10.0.0.4:49151 10.0.0.5:49151 10.0.0.6:49151");
    obeying_free(self);
}

static void test_a_check_names_a_firewall_and_outwaits_a_host_that_does_not_reply(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "--check -H a,b", false);

    (void)state;
    report_dial(self, 0, DIAL_SILENT);
    pass_time(self, 4.9);
    assert_non_null(client->request);
    assert_true(hnp_advance(self->world.hnp) <= self->world.now + 0.11);
    pass_time(self, 0.2);
    assert_true(client->request == NULL && client->status == 1);
    expect_said(client, "a cannot reach b at 10.0.0.2 on eth0: no answer");
    assert_null(strstr(client_said(client), "b cannot reach"));
    obeying_free(self);
}

static void test_a_check_does_not_wait_for_a_lost_host(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "--check -H a,b", false);

    (void)state;
    report_dial(self, 0, DIAL_CLOSED);
    link_break(self->world.links[1]);
    world_settle(&self->world);
    assert_true(client->request == NULL && client->status == 255);
    obeying_free(self);
}

static void test_a_running_job_is_probed_once_at_its_ranks_own_ports(void **state)
{
    struct obeying_world *self = obeying_create();
    struct client *client = start(self, "-H a,b -n 2 --map-by node x", false);
    struct message *asked = last_request(self->world.links[0], MSG_LISTENERS);

    (void)state;
    connect_ranks(self);
    pass_time(self, 2.9);
    assert_int_equal(asked->id, 0);
    pass_time(self, 0.2);
    for (int i = 0; i < 2; i++)
        reply_from(
            self, i,
            (struct message){MSG_LISTENERS, .listeners = {&(struct endpoint){"0.0.0.0", 1024 + i},
                                                          .endpoint_count = 1}});
    expect_dials(self, 0, "10.0.0.2:1025");
    expect_dials(self, 1, "10.0.0.1:1024");
    report_dial(self, 0, DIAL_ACCEPTED);
    report_dial(self, 1, DIAL_CLOSED);
    expect_said(client, "b cannot reach a at 10.0.0.1 on eth0: refused");
    asked->id = 0;
    pass_time(self, 60);
    assert_int_equal(asked->id, 0);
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
        cmocka_unit_test(test_each_host_dials_only_the_next_eight),
        cmocka_unit_test(test_a_check_names_a_firewall_and_outwaits_a_host_that_does_not_reply),
        cmocka_unit_test(test_a_check_does_not_wait_for_a_lost_host),
        cmocka_unit_test(test_a_running_job_is_probed_once_at_its_ranks_own_ports),
        cmocka_unit_test(test_the_relay_names_the_sender_and_tells_of_hosts_that_are_gone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
