/* The HNP's core, event by event: the cases that chance would seldom reach. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "hnp/exchange/barrier.h"
#include "hnp/launch/soft.h"
#include "tests/unit/world.h"

#undef fail
#include <cmocka.h>

struct scene {
    struct world world; /* first, so that a link leads back here */
    struct client *client;
    const char *work;      /* where the hosts say that their ranks write results; or NULL */
    uint32_t transfers[3]; /* the last that each link was sent */
    const struct link *ignores_end; /* or NULL */
    struct text heard;              /* a line for each plan, reply and release that a host got */
};

static void hear(struct link *link, int run, const struct message *message)
{
    FILE *out = ((struct scene *)link->world)->heard.file;
    int size = (int)message->data.size;

    if (message->type == MSG_PLAN) {
        struct ints pids = {(int[]){7, 8, 9, 10}, message->plan.rank_count};

        fprintf(out, "%s plan %d.%d x%d\n", link->name, run, message->plan.job, pids.count);
        link_say(link, run,
                 &(struct message){MSG_PLAN, message->id, .is_reply = true,
                                   .started = {pids, .work = ((struct scene *)link->world)->work}});
    } else if (message->is_reply) {
        fprintf(out, "%s reply %d: %d %.*s\n", link->name, message->id, message->status, size,
                size ? message->data.start : "");
        for (int i = 0; (message->type == MSG_GET || message->type == MSG_LOOKUP) &&
                        i < message->found.entry_count;
             i++)
            fprintf(out, "  %s\n", message->found.entries[i].value);
    } else if (message->type == MSG_DIRECTORY && message->id) {
        link_say(
            link, run,
            &(struct message){MSG_DIRECTORY, message->id, .is_reply = true, .data = {"\1", 1}});
    } else if (message->type == MSG_BARRIER) {
        fprintf(out, "%s release %d%s\n", link->name, size,
                message->barrier.partial ? " partial" : "");
    } else if (message->type == MSG_END && link != ((struct scene *)link->world)->ignores_end) {
        link_say(link, run, &(struct message){.type = MSG_HOME, .drained.plans = 1});
        link_say(link, run, &(struct message){.type = MSG_DONE});
    }
}

static void hear_packet(struct link *link, int run, const struct packet *packet)
{
    (void)run;
    for (int i = 0; packet->kind == FRAME_FILES && i < link->world->link_count; i++)
        if (link->world->links[i] == link)
            ((struct scene *)link->world)->transfers[i] = packet->stream;
}

/* Checks all that the hosts have heard since the last call. */
static void expect_heard(struct scene *scene, const char *expected)
{
    world_settle(&scene->world);
    char *heard = text_close(&scene->heard);
    assert_string_equal(heard, expected);
    free(heard);
    text_open(&scene->heard);
}

static void expect_said(struct client *client, const char *part)
{
    if (strstr(client_said(client), part) == NULL)
        fail_msg("\"%s\" is not in: %s", part, client_said(client));
}

static void open_scene(struct scene *scene, const char *cluster, const char *command_line,
                       const char *plans)
{
    world_init(&scene->world, cluster);
    scene->ignores_end = NULL;
    scene->world.hear = hear;
    scene->world.hear_packet = hear_packet;
    scene->work = strstr(command_line, "--collect") ? "/work" : NULL;
    text_open(&scene->heard);
    scene->client = world_submit(&scene->world, command_line);
    expect_heard(scene, plans);
}

/* Rank 0 on a, rank 1 on b, and a free slot on each. */
static void open_pair(struct scene *scene)
{
    open_scene(scene, NULL, "-H a:2,b:2 -n 2 --map-by node x", "a plan 1.1 x1\nb plan 1.1 x1\n");
}

static void close_scene(struct scene *scene)
{
    world_collapse(&scene->world);
    free(text_close(&scene->heard));
}

static void say(struct scene *scene, int host, int run, struct message message)
{
    link_say(scene->world.links[host], run, &message);
    link_deliver(scene->world.links[host]);
}

static void say_exit(struct scene *scene, int host, int run, int job, int rank)
{
    say(scene, host, run,
        (struct message){.type = MSG_RANK, .from = {job, rank}, .rank = {.state = RANK_EXITED}});
}

static void enter(struct scene *scene, int host, int id, enum collective_kind kind,
                  int member_count, const char *data)
{
    struct member members[] = {{"r1@1", member_count == 1 ? EVERY_RANK : 0}, {"r1@1", 1}};

    say(scene, host, 1,
        (struct message){.type = MSG_COLLECTIVE,
                         .id = id,
                         .data = {data, strlen(data)},
                         .collective = {kind, NULL, members, member_count}});
}

static void spawn(struct scene *scene, int id, int size, const char *key, const char *value)
{
    struct entry info = {.key = key, .value = value};
    struct spawn_program program = {
        .argv = {(char *[]){"child"}, 1}, .size = size, .info = &info, .info_count = key != NULL};

    say(scene, 0, 1,
        (struct message){.type = MSG_SPAWN,
                         .id = id,
                         .from = {1, 0},
                         .spawn = {"/", &program, 1, .places.work = {(char *[]){"/work"}, 1}}});
}

static void test_collectives_match_on_kind_members_and_order(void **state)
{
    struct scene scene;

    (void)state;
    open_pair(&scene);
    enter(&scene, 0, 1, COLLECTIVE_FENCE, 1, "first");
    enter(&scene, 0, 2, COLLECTIVE_FENCE, 1, "second");
    enter(&scene, 1, 3, COLLECTIVE_CONNECT, 1, "");
    enter(&scene, 1, 4, COLLECTIVE_FENCE, 2, "");
    expect_heard(&scene, "");
    enter(&scene, 1, 5, COLLECTIVE_FENCE, 1, "+1");
    expect_heard(&scene, "a reply 1: 0 first+1\nb reply 5: 0 first+1\n");
    enter(&scene, 1, 6, COLLECTIVE_FENCE, 1, "+2");
    expect_heard(&scene, "a reply 2: 0 second+2\nb reply 6: 0 second+2\n");
    close_scene(&scene);
}

static void test_a_fence_fails_when_an_awaited_member_exits(void **state)
{
    struct scene scene;

    (void)state;
    open_pair(&scene);
    enter(&scene, 0, 1, COLLECTIVE_FENCE, 1, "");
    say_exit(&scene, 1, 1, 1, 1);
    expect_heard(&scene, "a reply 1: 1 \n");
    say_exit(&scene, 0, 1, 1, 0);
    expect_heard(&scene, "");
    assert_int_equal(scene.client->status, 1);
    expect_said(scene.client, "rank 1 on b has exited, so a fence");
    close_scene(&scene);
}

static void test_a_host_that_speaks_for_another_is_cut_off(void **state)
{
    const struct message lies[] = {
        {.type = MSG_RANK, .from = {1, 0}, .rank = {.state = RANK_EXITED}},
        {.type = MSG_RANK, .from = {1, 2}, .rank = {.state = RANK_EXITED}},
        {.type = MSG_ABORT, .from.job = 2},
        {.type = MSG_BARRIER, .from.job = 1, .barrier.ranks = {(int[]){1, 0}, 2}},
        {.type = MSG_BARRIER, .data = {"key", 4}, .from.job = 1, .barrier.ranks = {(int[]){1}, 1}},
        {.type = MSG_BARRIER, .from.job = 1},
        {.type = MSG_COLLECTIVE,
         .collective = {.members = &(struct member){"r1@1", 0}, .member_count = 1}},
        {.type = MSG_END},
    };

    (void)state;
    for (int i = 0; i < COUNT_OF(lies); i++) {
        struct scene scene;

        open_pair(&scene);
        say(&scene, 1, 1, lies[i]);
        assert_true(scene.world.links[1]->closed);
        say_exit(&scene, 0, 1, 1, 0);
        world_settle(&scene.world);
        assert_int_equal(scene.client->status, 255);
        expect_said(scene.client, "b: its daemon was cut off");
        close_scene(&scene);
    }
}

static void test_a_wrong_reply_to_a_plan_cuts_its_host_off(void **state)
{
    const struct message lies[] = {
        {MSG_PLAN, .started.pids = {(int[]){5, 6}, 2}},
        {MSG_PLAN, .status = REPLY_FAILED, .problem = "no", .started.failed_index = 1},
        {MSG_PLAN, .status = REPLY_FAILED},
        {MSG_PLAN, .status = REPLY_LOST},
        {MSG_PORTS, .ports = {1, 2}},
    };

    (void)state;
    for (int i = 0; i < COUNT_OF(lies); i++) {
        struct message lie = lies[i];
        struct world world;

        world_init(&world, NULL);
        struct client *client = world_submit(&world, "-H a x");

        world_settle(&world);
        lie.is_reply = true;
        lie.id = world.hnp->context.calls.last_id;
        link_say(world.links[0], 1, &lie);
        world_settle(&world);
        assert_int_equal(client->status, 255);
        expect_said(client, "a: its daemon was cut off");
        world_free(&world);
    }
}

static void test_large_puts_are_sent_only_when_asked_for(void **state)
{
    struct scene scene;
    char *puts = xcalloc(FENCE_PUSH_LIMIT, 1);

    (void)state;
    memset(puts, 'v', FENCE_PUSH_LIMIT - 1);
    puts[1] = '\0';
    open_pair(&scene);
    say(&scene, 0, 1,
        (struct message){.type = MSG_BARRIER,
                         .data = {puts, FENCE_PUSH_LIMIT},
                         .from.job = 1,
                         .barrier.ranks = {(int[]){0}, 1}});
    say(&scene, 1, 1,
        (struct message){.type = MSG_BARRIER,
                         .data = {"k\0small", 8},
                         .from.job = 1,
                         .barrier.ranks = {(int[]){1}, 1}});
    expect_heard(&scene, "a release 0 partial\nb release 0 partial\n");
    say(&scene, 0, 1,
        (struct message){.type = MSG_GET,
                         .id = 1,
                         .from = {1, 0},
                         .keys = {{(char *[]){"absent", "k"}, 2}, false, 0}});
    expect_heard(&scene, "a reply 1: 0 \n  small\n");
    free(puts);
    close_scene(&scene);
}

static void test_a_spawn_waits_for_a_finishing_rank_but_not_for_ever(void **state)
{
    struct scene scene;

    (void)state;
    open_pair(&scene);
    spawn(&scene, 1, 2, NULL, NULL);
    expect_heard(&scene, "a plan 1.2 x1\nb plan 1.2 x1\na reply 1: 0 \n");
    spawn(&scene, 2, 1, NULL, NULL);
    expect_heard(&scene, "");
    say_exit(&scene, 1, 1, 2, 1);
    expect_heard(&scene, "b plan 1.3 x1\na reply 2: 0 \n");
    spawn(&scene, 3, 1, NULL, NULL);
    expect_heard(&scene, "");
    scene.world.now += 4;
    expect_heard(&scene, "a reply 3: 1 \n");
    /* The parents' own slots cannot come free, so this one does not wait at all. */
    spawn(&scene, 4, 3, NULL, NULL);
    expect_heard(&scene, "a reply 4: 1 \n");
    close_scene(&scene);
}

static void test_an_added_host_is_shared_and_known_under_any_name(void **state)
{
    struct scene scene;

    (void)state;
    open_pair(&scene);
    spawn(&scene, 1, 1, "add-host", "c");
    spawn(&scene, 2, 1, "add-host", "c");
    expect_heard(&scene, "c plan 1.2 x1\nc plan 1.3 x1\na reply 1: 0 \na reply 2: 0 \n");
    assert_int_equal(scene.world.link_count, 3);
    spawn(&scene, 3, 1, "add-host", "c.alias");
    expect_heard(&scene, "c plan 1.4 x1\na reply 3: 0 \n");
    assert_true(scene.world.links[3]->closed);
    close_scene(&scene);
}

static void test_a_host_is_retired_under_a_name_whose_login_has_just_begun(void **state)
{
    struct scene scene;

    (void)state;
    open_pair(&scene);
    spawn(&scene, 1, 1, "add-host", "a.alias");
    spawn(&scene, 2, 1, "add-host", "a.alias:0");
    expect_heard(&scene, "a plan 1.2 x1\nb plan 1.3 x1\na reply 1: 0 \na reply 2: 0 \n");
    close_scene(&scene);
}

static void test_programs_that_share_a_count_state_it_once(void **state)
{
    struct scene scene;
    struct entry info = {.key = "add-host", .value = "c:2"};
    struct spawn_program program = {
        .argv = {(char *[]){"child"}, 1}, .size = 1, .info = &info, .info_count = 1};

    (void)state;
    open_scene(&scene, NULL, "-H a:1 x", "a plan 1.1 x1\n");
    say(&scene, 0, 1,
        (struct message){
            .type = MSG_SPAWN,
            .id = 1,
            .from = {1, 0},
            .spawn = {"/", (struct spawn_program[]){program, program}, .program_count = 2}});
    expect_heard(&scene, "c plan 1.2 x2\na reply 1: 0 \n");
    spawn(&scene, 2, 1, NULL, NULL);
    expect_heard(&scene, "");
    scene.world.now += 4;
    expect_heard(&scene, "a reply 2: 1 \n");
    close_scene(&scene);
}

static void test_a_failed_spawn_leaves_the_ledger_as_it_was(void **state)
{
    struct scene scene;

    (void)state;
    open_pair(&scene);
    spawn(&scene, 1, 2, "add-host", "c:4,d");
    link_break(scene.world.links[3]);
    expect_heard(&scene, "a reply 1: 1 \n");
    assert_true(scene.world.links[2]->closed);
    spawn(&scene, 2, 4, "soft", "1:4");
    expect_heard(&scene, "a plan 1.2 x1\nb plan 1.2 x1\na reply 2: 0 \n");
    close_scene(&scene);
}

/* Only `host` confirms what it has been sent of the preloads. */
static void store_files(struct scene *scene, int host)
{
    world_settle(&scene->world);
    link_say_packet(scene->world.links[host], 1,
                    (struct packet){PACKET_CLOSE, FRAME_FILES, .stream = scene->transfers[host]});
    link_deliver(scene->world.links[host]);
}

static void open_with_preloads(struct scene *scene)
{
    open_scene(scene, NULL, "--preload-files /etc/group -H a:1 x", "");
    store_files(scene, 0);
    expect_heard(scene, "a plan 1.1 x1\n");
}

static void test_a_host_lost_amid_preloads_fails_only_the_spawn_that_wants_it(void **state)
{
    struct scene scene;

    (void)state;
    open_with_preloads(&scene);
    spawn(&scene, 1, 2, "add-host", "b:1,c:2");
    expect_heard(&scene, "");
    spawn(&scene, 2, 1, "add-host", "c:2");
    expect_heard(&scene, "");
    link_break(scene.world.links[1]);
    expect_heard(&scene, "a reply 1: 1 \n");
    store_files(&scene, 2);
    expect_heard(&scene, "c plan 1.3 x1\na reply 2: 0 \n");
    close_scene(&scene);
}

static void test_a_spawn_outwaits_the_slow_preloads_of_another(void **state)
{
    const char *const lists[] = {"b:2", "b:+1", "b"};

    (void)state;
    for (int i = 0; i < COUNT_OF(lists); i++) {
        struct scene scene;

        open_with_preloads(&scene);
        spawn(&scene, 1, 1, "add-host", lists[i]);
        spawn(&scene, 2, 1, "add-host", lists[i]);
        expect_heard(&scene, "");
        scene.world.now += 100;
        expect_heard(&scene, "");
        store_files(&scene, 1);
        expect_heard(&scene, i == 1
                                 ? "b plan 1.2 x1\na reply 1: 0 \nb plan 1.3 x1\na reply 2: 0 \n"
                                 : "b plan 1.2 x1\nb plan 1.3 x1\na reply 1: 0 \na reply 2: 0 \n");
        close_scene(&scene);
    }
}

static void test_a_keeper_that_never_finishes_is_named_and_timed_out(void **state)
{
    struct scene scene;

    (void)state;
    open_scene(&scene, NULL, "--timeout 60 -H a x", "a plan 1.1 x1\n");
    scene.world.hear = NULL;
    say_exit(&scene, 0, 1, 1, 0);
    world_settle(&scene.world);
    scene.world.now += 11;
    world_settle(&scene.world);
    expect_said(scene.client, "still waiting for a to clean up");
    for (int i = 0; i < 2; i++) {
        scene.world.now += 60;
        world_settle(&scene.world);
    }
    assert_null(scene.client->request);
    assert_int_equal(scene.client->status, 124);
    close_scene(&scene);
}

static void test_a_host_without_ranks_is_no_loss_once_its_output_is_in(void **state)
{
    (void)state;
    for (int drained = 0; drained <= 1; drained++) {
        struct scene scene;

        open_pair(&scene);
        say_exit(&scene, 1, 1, 1, 1);
        say(&scene, 1, 1, (struct message){.type = MSG_DRAINED, .drained.plans = drained});
        link_break(scene.world.links[1]);
        say_exit(&scene, 0, 1, 1, 0);
        world_settle(&scene.world);
        assert_null(scene.client->request);
        assert_int_equal(scene.client->status, drained ? 0 : 255);
        close_scene(&scene);
    }
}

/* Whether the run ends before b has answered MSG_END. b reports on RUN, JOB and PLAN, and a signal
 * stands for a message that crosses its report. */
static bool ends_without_answer(bool is_clean, bool is_signalled, bool drains_late)
{
    struct message drained = {.type = MSG_DRAINED,
                              .drained = {1, .is_clean = is_clean, .messages = 3}};
    struct scene scene;
    struct frame frame;

    open_pair(&scene);
    scene.ignores_end = scene.world.links[1];
    CLEANUP_FREE char *json = message_to_frame(
        &(struct message){.type = MSG_SIGNAL, .signal.number = SIGUSR1}, 0, &frame);

    if (is_signalled)
        hnp_take_frame(scene.client->request, &frame);
    say_exit(&scene, 0, 1, 1, 0);
    say_exit(&scene, 1, 1, 1, 1);
    if (drains_late) {
        world_settle(&scene.world);
        assert_non_null(scene.client->request);
    }
    say(&scene, 1, 1, drained);
    world_settle(&scene.world);
    bool has_ended = scene.client->request == NULL;

    assert_int_equal(has_ended ? scene.client->status : 0, 0);
    close_scene(&scene);
    return has_ended;
}

static void test_only_a_host_that_is_surely_clean_is_not_waited_for(void **state)
{
    (void)state;
    for (int drains_late = 0; drains_late <= 1; drains_late++) {
        assert_true(ends_without_answer(true, false, drains_late));
        assert_false(ends_without_answer(false, false, drains_late));
        assert_false(ends_without_answer(true, true, drains_late));
    }
}

/* Rank 0 aborts with `code` and exits, and some time later the HNP hears of rank 1. */
static void expect_failure(int code, const struct rank_message *exit, int status, const char *said)
{
    for (int late = 0; late <= 1; late++) {
        struct scene scene;

        open_pair(&scene);
        say(&scene, 0, 1,
            (struct message){.type = MSG_ABORT, .from.job = 1, .abort = {.code = code}});
        say(&scene, 0, 1,
            (struct message){
                .type = MSG_RANK, .from = {1, 0}, .rank = {RANK_EXITED, .code = code}});
        say(&scene, 0, 1, (struct message){.type = MSG_DRAINED, .drained.plans = 1});
        say(&scene, 1, 1,
            (struct message){.type = MSG_RANK, .from = {1, 1}, .rank = {.state = RANK_CONNECTED}});
        world_settle(&scene.world);
        scene.world.now += late;
        world_settle(&scene.world);
        if (exit)
            say(&scene, 1, 1, (struct message){.type = MSG_RANK, .from = {1, 1}, .rank = *exit});
        else
            link_break(scene.world.links[1]);
        world_settle(&scene.world);
        assert_int_equal(scene.client->status, status);
        expect_said(scene.client, said);
        close_scene(&scene);
    }
}

static void test_a_death_outranks_the_abort_that_it_caused(void **state)
{
    struct rank_message exit = {.state = RANK_EXITED};

    (void)state;
    expect_failure(14, &exit, 1, "rank 1 on b exited without calling MPI_Finalize");
    exit.code = 5;
    expect_failure(14, &exit, 5, "rank 1 on b exited with status 5");
    expect_failure(3, &exit, 3, "rank 0 on a called MPI_Abort");
    exit.signal = SIGKILL;
    expect_failure(14, &exit, 137, "rank 1 on b was killed");
    exit.killed = true;
    expect_failure(14, &exit, 14, "rank 0 on a called MPI_Abort");
    expect_failure(14, NULL, 255, "lost rank 1");
}

/* Under --with-ft, rank 1 is killed or lost in that state, and rank 0 then ends well. */
static void expect_outlived(enum rank_state state, bool is_lost, int status)
{
    struct message news = {.type = MSG_RANK, .from = {1, 1}, .rank.state = state};
    struct scene scene;

    open_scene(&scene, NULL, "--with-ft ulfm -H a,b x", "a plan 1.1 x1\nb plan 1.1 x1\n");
    say(&scene, 0, 1,
        (struct message){.type = MSG_RANK, .from.job = 1, .rank.state = RANK_CONNECTED});
    say(&scene, 1, 1, news);
    news.rank = (struct rank_message){RANK_EXITED, .signal = SIGSEGV};
    if (is_lost)
        link_break(scene.world.links[1]);
    else
        say(&scene, 1, 1, news);
    say(&scene, 0, 1,
        (struct message){.type = MSG_RANK, .from.job = 1, .rank.state = RANK_FINALIZED});
    say_exit(&scene, 0, 1, 1, 0);
    world_settle(&scene.world);
    assert_int_equal(scene.client->status, status);
    close_scene(&scene);
}

static void test_a_death_is_outlived_only_before_mpi_finalize(void **state)
{
    (void)state;
    expect_outlived(RANK_CONNECTED, false, 0);
    expect_outlived(RANK_CONNECTED, true, 0);
    expect_outlived(RANK_FINALIZED, false, 139);
    expect_outlived(RANK_FINALIZED, true, 255);
}

/* Results that are lost with a host that dies are outlived, like its ranks; but not those of one
 * that had been told to send them. */
static void test_lost_results_fail_a_run_with_ft_only_at_its_end(void **state)
{
    (void)state;
    for (int is_at_end = 0; is_at_end <= 1; is_at_end++) {
        struct scene scene;

        open_scene(&scene, NULL, "--with-ft ulfm --collect out -H a,b x",
                   "a plan 1.1 x1\nb plan 1.1 x1\n");
        if (is_at_end) {
            say_exit(&scene, 1, 1, 1, 1);
            say(&scene, 1, 1, (struct message){.type = MSG_DRAINED, .drained.plans = 1});
        } else {
            link_break(scene.world.links[1]);
        }
        say_exit(&scene, 0, 1, 1, 0);
        hnp_advance(scene.world.hnp);
        if (is_at_end)
            link_break(scene.world.links[1]);
        world_settle(&scene.world);
        assert_null(scene.client->request);
        assert_int_equal(scene.client->status, is_at_end);
        expect_said(scene.client,
                    "b: what its ranks wrote and has not come home stays there, in /work");
        close_scene(&scene);
    }
}

static void test_the_status_names_a_wait_for_data_in_both_forms(void **state)
{
    struct scene scene;

    (void)state;
    open_pair(&scene);
    say(&scene, 0, 1, (struct message){.type = MSG_FETCH, .id = 5, .fetch = {"r1@1", 1}});
    scene.world.now += 3;
    struct client *text = world_submit(&scene.world, "--status");
    struct client *json = world_submit(&scene.world, "--status --json");
    world_settle(&scene.world);
    expect_said(text, "a has waited 3 s for the data of rank 1 on b");
    expect_said(json, "\"waits\":[{\"kind\":\"fetch\",\"seconds\":3.0,\"host\":\"a\",\"run\":1,"
                      "\"job\":1,\"rank\":1}]");
    close_scene(&scene);
}

static void test_soft_syntax(void **state)
{
    const char *cases[][2] = {
        {"1:3", "1-3"}, {"2:10:4,7", "2,6-7"}, {"8:0:-3", "2,5,8"}, {"0:99", "1-8"}};
    const char *wrong[] = {"x", "1:2:0", "3:1", "9", "1:2:3:4", "0"};
    struct error err;

    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct ints sizes = {0};

        assert_int_equal(soft_parse(cases[i][0], 8, &sizes, &err), 0);
        char *text = ranges_format(sizes.items, sizes.count);
        assert_string_equal(text, cases[i][1]);
        free(text);
        free(sizes.items);
    }
    for (int i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(soft_parse(wrong[i], 8, &(struct ints){0}, &err), -1);
}

static void test_a_lookup_waits_until_published_or_timed_out(void **state)
{
    struct scene scene;
    struct message lookup = {
        .type = MSG_LOOKUP, .id = 1, .from = {1, 0}, .keys = {{(char *[]){"k"}, 1}, true, 9}};

    (void)state;
    open_pair(&scene);
    say(&scene, 0, 1, lookup);
    lookup.id = 2;
    say(&scene, 0, 1, lookup);
    expect_heard(&scene, "");
    say(&scene, 1, 1,
        (struct message){.type = MSG_PUBLISH,
                         .id = 3,
                         .from = {1, 1},
                         .publish = {&(struct entry){.key = "k", .value = "port"}, 1, true}});
    expect_heard(&scene, "b reply 3: 0 \na reply 1: 0 \n  port\n");
    scene.world.now += 10;
    expect_heard(&scene, "a reply 2: 4 \n");
    close_scene(&scene);
}

static void test_queued_jobs_keep_their_order(void **state)
{
    struct scene scene;

    (void)state;
    open_scene(&scene, "c", "--cluster c --start -H a:3", "");
    world_submit(&scene.world, "-n 2 x");
    struct client *large = world_submit(&scene.world, "-n 3 x");
    world_submit(&scene.world, "-n 1 x");
    struct client *hopeless = world_submit(&scene.world, "-n 4 x");
    expect_heard(&scene, "a plan 2.1 x2\n");
    expect_said(large, "waiting for room");
    assert_int_equal(hopeless->status, 2);
    say_exit(&scene, 0, 2, 1, 0);
    expect_heard(&scene, "");
    say_exit(&scene, 0, 2, 1, 1);
    expect_heard(&scene, "a plan 3.1 x3\n");
    say_exit(&scene, 0, 3, 1, 2);
    expect_heard(&scene, "a plan 4.1 x1\n");
    close_scene(&scene);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_collectives_match_on_kind_members_and_order),
        cmocka_unit_test(test_a_fence_fails_when_an_awaited_member_exits),
        cmocka_unit_test(test_a_host_that_speaks_for_another_is_cut_off),
        cmocka_unit_test(test_a_wrong_reply_to_a_plan_cuts_its_host_off),
        cmocka_unit_test(test_large_puts_are_sent_only_when_asked_for),
        cmocka_unit_test(test_a_spawn_waits_for_a_finishing_rank_but_not_for_ever),
        cmocka_unit_test(test_an_added_host_is_shared_and_known_under_any_name),
        cmocka_unit_test(test_a_host_is_retired_under_a_name_whose_login_has_just_begun),
        cmocka_unit_test(test_programs_that_share_a_count_state_it_once),
        cmocka_unit_test(test_a_failed_spawn_leaves_the_ledger_as_it_was),
        cmocka_unit_test(test_a_host_lost_amid_preloads_fails_only_the_spawn_that_wants_it),
        cmocka_unit_test(test_a_spawn_outwaits_the_slow_preloads_of_another),
        cmocka_unit_test(test_a_keeper_that_never_finishes_is_named_and_timed_out),
        cmocka_unit_test(test_a_host_without_ranks_is_no_loss_once_its_output_is_in),
        cmocka_unit_test(test_only_a_host_that_is_surely_clean_is_not_waited_for),
        cmocka_unit_test(test_a_death_outranks_the_abort_that_it_caused),
        cmocka_unit_test(test_a_death_is_outlived_only_before_mpi_finalize),
        cmocka_unit_test(test_lost_results_fail_a_run_with_ft_only_at_its_end),
        cmocka_unit_test(test_the_status_names_a_wait_for_data_in_both_forms),
        cmocka_unit_test(test_soft_syntax),
        cmocka_unit_test(test_a_lookup_waits_until_published_or_timed_out),
        cmocka_unit_test(test_queued_jobs_keep_their_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
