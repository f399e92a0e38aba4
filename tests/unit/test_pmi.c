#include "tests/unit/mapper_support.h"

#include "keeper/pmi/engine.h"
#include "keeper/pmi/mapping.h"
#include "keeper/pmi/store.h"
#include "transport/protocol/layout.h"
#include "util/limits.h"

#define INIT_2 "cmd=init pmi_version=2 pmi_subversion=0\n"

struct talk {
    struct pmi_engine *engine;
    struct evbuffer *in, *out;
    struct pmi_request request;
    struct error err;
};

static struct talk begin(void)
{
    struct pmi_identity identity = {"run@1", .rank = 2, .size = 4, .program = 1, .universe = 8};
    struct talk talk = {.in = evbuffer_new(), .out = evbuffer_new()};

    talk.engine = pmi_engine_create(&identity, talk.out);
    return talk;
}

static void end(struct talk *talk)
{
    pmi_engine_free(talk->engine);
    evbuffer_free(talk->in);
    evbuffer_free(talk->out);
}

static enum pmi_step go_on(struct talk *talk)
{
    enum pmi_step step;

    do
        step = pmi_engine_next(talk->engine, talk->in, &talk->request, &talk->err);
    while (step == PMI_SERVED);
    return step;
}

/* A byte at a time, so that nothing can lean on where a read ends. */
static enum pmi_step say(struct talk *talk, const char *text)
{
    enum pmi_step step = PMI_WAITING;

    for (; *text && step == PMI_WAITING; text++) {
        evbuffer_add(talk->in, text, 1);
        step = go_on(talk);
    }
    evbuffer_add(talk->in, text, strlen(text));
    return step;
}

static enum pmi_step say_2(struct talk *talk, const char *body)
{
    char *message = xasprintf("%6zu%s", strlen(body), body);
    enum pmi_step step = say(talk, message);

    free(message);
    return step;
}

static void assert_replied(struct talk *talk, const char *expected)
{
    evbuffer_add(talk->out, "", 1);
    assert_string_equal((char *)evbuffer_pullup(talk->out, -1), expected);
    evbuffer_drain(talk->out, SIZE_MAX);
}

static void assert_answer(struct talk *talk, bool ok, const char *value, const char *expected)
{
    pmi_engine_answer(talk->engine, &(struct pmi_answer){.ok = ok, .value = value});
    assert_replied(talk, expected);
}

static struct talk begin_2(void)
{
    struct talk talk = begin();

    say(&talk, INIT_2);
    assert_replied(&talk, "cmd=response_to_init pmi_version=2 pmi_subversion=0 rc=0\n");
    return talk;
}

TEST(identity_is_answered_at_once)
{
    struct talk talk = begin();

    assert_int_equal(say(&talk, "cmd=get_appnum\ncmd=get_my_kvsname \ncmd=get_universe_size\n"),
                     PMI_WAITING);
    assert_replied(&talk, "cmd=appnum rc=0 appnum=1\ncmd=my_kvsname rc=0 kvsname=run@1\n"
                          "cmd=universe_size rc=0 size=8\n");
    end(&talk);
}

TEST(values_and_service_names_keep_their_spaces)
{
    struct talk talk = begin();

    assert_int_equal(say(&talk, "cmd=put kvsname=run@1 key=a[1] value=x=y z\n"), PMI_REQUESTED);
    assert_string_equal(talk.request.key, "a[1]");
    assert_string_equal(talk.request.value, "x=y z");
    assert_answer(&talk, true, NULL, "cmd=put_result rc=0\n");
    assert_int_equal(say(&talk, "cmd=publish_name service=my port=1 b port=P\n"), PMI_REQUESTED);
    assert_string_equal(talk.request.key, "my port=1 b");
    assert_string_equal(talk.request.value, "P");
    assert_answer(&talk, true, NULL, "cmd=publish_result rc=0\n");
    assert_int_equal(say(&talk, "cmd=lookup_name service=my port=1 b\n"), PMI_REQUESTED);
    assert_string_equal(talk.request.key, "my port=1 b");
    assert_answer(&talk, false, NULL, "cmd=lookup_result rc=1 msg=not_found\n");
    end(&talk);
}

TEST(only_an_abort_passes_an_unanswered_request)
{
    struct talk talk = begin();

    assert_int_equal(say(&talk, "cmd=barrier_in\n"), PMI_REQUESTED);
    assert_int_equal(say(&talk, "cmd=abort exitcode=-3 message=no more\n"), PMI_REQUESTED);
    assert_int_equal(talk.request.code, -3);
    assert_string_equal(talk.request.value, "no more");
    assert_int_equal(say(&talk, "cmd=finalize\n"), PMI_WAITING);
    assert_answer(&talk, true, NULL, "cmd=barrier_out rc=0\n");
    assert_int_equal(go_on(&talk), PMI_REQUESTED);
    assert_int_equal(talk.request.call, PMI_FINALIZE);
    end(&talk);
}

static void assert_two_programs(const struct spawn_message *spawn)
{
    assert_int_equal(spawn->program_count, 2);
    assert_text(strv_join(&spawn->programs[0].argv, "|"), "./a||x =y;");
    assert_text(strv_join(&spawn->programs[1].argv, "|"), "b");
    assert_int_equal(spawn->programs[0].size, 2);
    assert_int_equal(spawn->programs[0].info_count, 0);
    assert_string_equal(spawn->programs[1].info[0].value, "n1,n2");
    assert_int_equal(spawn->preput_count, 1);
    assert_string_equal(spawn->preput[0].value, "port");
}

TEST(a_spawn_comes_in_blocks_in_any_order)
{
    struct talk talk = begin();

    assert_int_equal(
        say(&talk, "mcmd=spawn\nnprocs=2\nexecname=./a\ntotspawns=2\nspawnssofar=1\narg1=\n"
                   "arg2=x =y;\nargcnt=2\npreput_num=1\npreput_key_0=K\npreput_val_0=port\nendcmd\n"
                   "mcmd=spawn\nnprocs=1\nexecname=b\ntotspawns=2\nspawnssofar=2\nargcnt=0\n"
                   "preput_num=1\npreput_key_0=K\npreput_val_0=port\n"
                   "info_num=1\ninfo_key_0=add-host\ninfo_val_0=n1,n2\nendcmd\n"),
        PMI_REQUESTED);
    assert_two_programs(&talk.request.spawn);
    pmi_engine_answer(talk.engine, &(struct pmi_answer){true, "run@2", {(int[]){1, 1}, 2}});
    assert_replied(&talk, "cmd=spawn_result rc=0 errcodes=0,1,0\n");
    end(&talk);
}

TEST(version_2_spawns_in_one_message)
{
    struct talk talk = begin_2();

    assert_int_equal(say_2(&talk,
                           "cmd=spawn;ncmds=2;preputcount=1;ppkey0=K;ppval0=port;subcmd=./a;"
                           "maxprocs=2;argc=2;argv0=;argv1=x =y;;;subcmd=b;maxprocs=1;argc=0;"
                           "infokeycount=1;infokey0=add-host;infoval0=n1,n2;"),
                     PMI_REQUESTED);
    assert_two_programs(&talk.request.spawn);
    assert_answer(&talk, true, "run@2", "36    cmd=spawn-response;jobid=run@2;rc=0;");
    end(&talk);
}

TEST(version_2_echoes_the_thread_and_doubles_semicolons)
{
    struct talk talk = begin_2();

    assert_int_equal(say_2(&talk, "cmd=kvs-get;thrid=7;jobid=;key=a;;b;"), PMI_REQUESTED);
    assert_string_equal(talk.request.key, "a;b");
    assert_answer(&talk, true, "x;",
                  "55    cmd=kvs-get-response;thrid=7;found=TRUE;value=x;;;rc=0;");
    end(&talk);
}

TEST(garbage_is_named)
{
    static const char *const cases[][2] = {
        {"hello \033\n", "hello ?"},
        {"cmd=dance\n", "unknown command"},
        {"cmd=put kvsname=run@1 key=a\n", "lacks a field"},
        {"cmd=get kvsname=run@2 key=a\n", "not its own"},
        {"mcmd=spawn\nexecname=a\ntotspawns=1\nspawnssofar=1\nargcnt=2147483647\nendcmd\n",
         "spawn"},
        {INIT_2 "999999", "64 KiB"},
        {INIT_2 "-1    ", "garbage"},
        {INIT_2 "23    cmd=fullinit;pmirank=3;", "not its own"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct talk talk = begin();

        assert_int_equal(say(&talk, cases[i][0]), PMI_GARBAGE);
        assert_says(&talk.err, cases[i][1]);
        end(&talk);
    }
}

TEST(a_line_is_refused_before_its_end)
{
    struct talk talk = begin();

    evbuffer_add_printf(talk.in, "%*s", LIMIT_PMI_LINE, "");
    assert_int_equal(go_on(&talk), PMI_WAITING);
    assert_int_equal(say(&talk, "x"), PMI_GARBAGE);
    end(&talk);
}

static char *mapping_of(const int *hosts, int size)
{
    struct ints layout = {0};

    layout_encode(hosts, size, &layout);
    char *mapping = pmi_mapping(&layout, size);
    free(layout.items);
    return mapping;
}

TEST(a_mapping_repeats_or_is_withheld)
{
    uint64_t seed = 1;
    int hosts[3001];

    assert_text(mapping_of((int[]){0, 0, 1, 1}, 4), "(vector,(0,2,2))");
    for (int i = 0; i < COUNT_OF(hosts); i++)
        hosts[i] = i % 3;
    assert_text(mapping_of(hosts, COUNT_OF(hosts)), "(vector,(0,3,1))");
    for (int i = 0; i < COUNT_OF(hosts); i++)
        hosts[i] = draw(&seed, 9);
    assert_null(mapping_of(hosts, COUNT_OF(hosts)));
}

TEST(a_partial_release_makes_the_store_ask)
{
    struct pmi_store store = {0};
    const char *value;

    pmi_store_release(&store, (struct bytes){"a\0one\0b\0cut", 11}, false);
    assert_true(pmi_store_get(&store, "a", &value));
    assert_string_equal(value, "one");
    assert_true(pmi_store_get(&store, "b", &value));
    assert_null(value);
    pmi_store_release(&store, (struct bytes){0}, true);
    assert_false(pmi_store_get(&store, "a", &value));
    pmi_store_put_absent(&store, "b");
    assert_true(pmi_store_get(&store, "b", &value));
    pmi_store_release(&store, (struct bytes){0}, false);
    assert_false(pmi_store_get(&store, "b", &value));
    pmi_store_clear(&store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identity_is_answered_at_once),
        cmocka_unit_test(values_and_service_names_keep_their_spaces),
        cmocka_unit_test(only_an_abort_passes_an_unanswered_request),
        cmocka_unit_test(a_spawn_comes_in_blocks_in_any_order),
        cmocka_unit_test(version_2_spawns_in_one_message),
        cmocka_unit_test(version_2_echoes_the_thread_and_doubles_semicolons),
        cmocka_unit_test(garbage_is_named),
        cmocka_unit_test(a_line_is_refused_before_its_end),
        cmocka_unit_test(a_mapping_repeats_or_is_withheld),
        cmocka_unit_test(a_partial_release_makes_the_store_ask),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
