/* Jobs that find others running: spawns, and jobs on a standing cluster.
 * tests/e2e/test_mapping.py has the rules for a first job. */
#include "tests/unit/map_ledger.h"

struct bench {
    struct test_ledger ledger;
    struct topology *topology;
};

struct wanted {
    int ranks;
    const char *hosts, *map_by, *bind_to;
};

static int set_up(void **state)
{
    struct bench *bench = xcalloc(1, sizeof *bench);
    struct error err;

    bench->topology = topology_from_synthetic("package:2 numa:1 core:2 pu:1", &err);
    *state = bench;
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;

    topology_free(bench->topology);
    free(bench);
    return 0;
}

static void add(struct bench *bench, const char *text)
{
    struct host_list list = {0};
    struct named_hosts hosts;
    struct error err;

    add_hosts(&list, text, HOSTS_ADD_LIST);
    assert_done(host_list_changes(&list, &hosts, &err), &err);
    ledger_add(&bench->ledger, &hosts, bench->topology);
    host_list_clear(&list);
}

/* Starts a job that stays, and checks its placement or a part of its refusal. */
#define RUN(expected, ...) run(*state, expected, (struct wanted){.ranks = __VA_ARGS__})

static void run(struct bench *bench, const char *expected, struct wanted wanted)
{
    struct map_request request = {0};
    struct map_program *program = APPEND(request.programs, request.program_count);
    struct error err;

    program->rank_count = wanted.ranks;
    if (wanted.hosts)
        add_hosts(&program->hosts, wanted.hosts, HOSTS_LIST);
    if (wanted.map_by)
        assert_done(policy_map_by(&request.policy, wanted.map_by, "map_by", &err), &err);
    if (wanted.bind_to)
        assert_done(policy_bind_to(&request.policy, wanted.bind_to, "bind_to", &err), &err);
    struct map *map = map_job(&request, bench->ledger.pool, bench->ledger.count, &err);
    map_request_clear(&request);
    if (map == NULL) {
        assert_says(&err, expected);
        return;
    }
    assert_text(placement_of(map), expected);
    ledger_charge(&bench->ledger, map, 1);
    map_free(map);
}

TEST(jobs_get_different_slots_and_cores)
{
    add(*state, "a:3,b:2");
    RUN("a:0", 1);
    RUN("a:1 a:2 b:0", 3);
    RUN("2 ranks for 1 free slot (0 on a + 1 on b, with 4 in use)", 2);
    RUN("b:1", 1);
}

TEST(added_hosts_take_the_children_a_rank_a_mention)
{
    add(*state, "old:4");
    add(*state, "n1,n1,n2");
    RUN("n1:0 n1:1 n2:0", 3, "n1,n1,n2");
}

TEST(a_count_states_slots_and_a_sign_adjusts_them)
{
    add(*state, "a:2,b slots=1 max_slots=2");
    RUN("a:0 a:1 b:0", 3);
    add(*state, "a:2,b:1");
    RUN("not enough slots", 1);
    add(*state, "a:+1,b slots=+5");
    RUN("3 ranks for 2 free slots (1 on a + 1 on b", 3);
    add(*state, "a:-1,b:4");
    RUN("b:1 b:2 b:3", 3);
    RUN("not enough slots", 1);
}

TEST(a_list_selects_and_caps_but_adds_nothing)
{
    add(*state, "a:6,b:2");
    RUN("c is not among the hosts", 1, "c");
    RUN("3 ranks for 2 slots", 3, "b:8");
    RUN("2 ranks for 1 slot", 2, "a:1");
    RUN("a:- a:- a:- a:- a:- a:-", 6, "a");
}

TEST(aliases_are_one_host)
{
    struct bench *bench = *state;

    add(bench, "a:4");
    bench->ledger.pool[0].aliases = &(struct strv){(char *[]){"localhost"}, 1};
    RUN("a:0 a:1 a:2", 0, "localhost:2,a:1");
}

TEST(a_job_without_a_count_is_sized_for_idle_hosts)
{
    add(*state, "a:2");
    RUN("a:0", 1);
    RUN("2 ranks for 1 free slot", 0);
}

TEST(a_wide_default_binding_leaves_out_taken_cores)
{
    add(*state, "a:4");
    RUN("a:0", 1);
    RUN("a:2-3 a:1 a:2-3", 3, .map_by = "slot");
}

TEST(a_pattern_passes_over_taken_objects)
{
    add(*state, "a:4");
    RUN("a:0-1", 1, .map_by = "slot:PE=2");
    RUN("a:2 a:3", 2, .map_by = "ppr:1:core");
}

TEST(slots_without_a_free_core_come_last)
{
    add(*state, "a:4,b:1");
    RUN("a:0-3", 1, .map_by = "slot:PE=4");
    RUN("b:0", 1);
    RUN("not enough CPUs", 1, .bind_to = "core");
    RUN("a:-", 1);
}

TEST(excess_evens_out_over_jobs)
{
    add(*state, "a:1,b:1");
    RUN("a:- a:- b:0", 3, .map_by = ":OVERSUBSCRIBE");
    RUN("b:-", 1, .map_by = ":OVERSUBSCRIBE");
}

TEST(a_quota_bounds_slots_and_the_default_binding)
{
    struct bench *bench = *state;

    bench->topology->cpu_quota = 2;
    add(bench, "a:*,b:3");
    RUN("a:0 a:1 b:- b:- b:-", 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(jobs_get_different_slots_and_cores, set_up, tear_down),
        cmocka_unit_test_setup_teardown(added_hosts_take_the_children_a_rank_a_mention, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_count_states_slots_and_a_sign_adjusts_them, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_list_selects_and_caps_but_adds_nothing, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(aliases_are_one_host, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_job_without_a_count_is_sized_for_idle_hosts, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_wide_default_binding_leaves_out_taken_cores, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_pattern_passes_over_taken_objects, set_up, tear_down),
        cmocka_unit_test_setup_teardown(slots_without_a_free_core_come_last, set_up, tear_down),
        cmocka_unit_test_setup_teardown(excess_evens_out_over_jobs, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_quota_bounds_slots_and_the_default_binding, set_up,
                                        tear_down),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
