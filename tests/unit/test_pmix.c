#include "tests/unit/mapper_support.h"

#include "keeper/pmix/describe.h"
#include "keeper/pmix/log.h"
#include "keeper/pmix/spawn.h"

static pmix_value_t round_trip(pmix_value_t value)
{
    char *text = value_encode(&value);

    value_decode(text, &value);
    free(text);
    return value;
}

TEST(published_values_keep_their_type)
{
    pmix_value_t text = {PMIX_STRING, .data.string = "port#1"};
    pmix_value_t marked = round_trip((pmix_value_t){PMIX_STRING, .data.string = "\00100"});
    pmix_value_t bytes = round_trip((pmix_value_t){PMIX_BYTE_OBJECT, .data.bo = {"a\0\377", 3}});

    assert_text(value_encode(&text), "port#1");
    assert_text(marked.data.string, "\00100");
    assert_int_equal(bytes.data.bo.size, 3);
    assert_memory_equal(bytes.data.bo.bytes, "a\0\377", 3);
    value_release(&bytes);
    assert_int_equal(round_trip((pmix_value_t){PMIX_INT, .data.integer = -7}).data.integer, -7);
    assert_null(value_encode(&(pmix_value_t){.type = PMIX_POINTER}));
}

TEST(locality_names_every_object_touched)
{
    struct error err;
    struct topology *topology = topology_from_synthetic("package:2 numa:1 core:2 pu:2", &err);

    assert_text(describe_locality(topology, "2-4"), "SK0-1:NM0-1:CR1-2:HT2-4");
    topology_free(topology);
}

TEST(a_spawn_gets_mpi_keys_and_sheds_the_parents_identity)
{
    struct info_list job = {0}, own = {0};
    struct spawn_message spawn = {0};
    char *env[] = {"OMPI_MCA_orte_ess_num_procs=4", "OMPI_PARENT_PORT=p", "A=b", NULL};

    info_add_string(&job, PMIX_PPR, "2:n");
    info_add_string(&job, PMIX_PERSONALITY, "ompi");
    info_add_string(&own, PMIX_WDIR, "/here");
    info_add_string(&own, PMIX_ADD_HOST, "n1");
    pmix_app_t app = {"a", (char *[]){"a", "x", NULL}, env, "/here", 2, own.items, own.count};
    assert_int_equal(spawn_translate(&spawn, job.items, job.count, &app, 1), PMIX_SUCCESS);
    assert_text(strv_join(&spawn.programs[0].argv, " "), "a x");
    assert_text(strv_join(&spawn.programs[0].env, " "), "OMPI_PARENT_PORT=p A=b");
    assert_int_equal(spawn.programs[0].info_count, 2);
    assert_string_equal(spawn.programs[0].info[0].key, "add-host");
    assert_string_equal(spawn.programs[0].info[1].key, "npernode");
    assert_string_equal(spawn.programs[0].info[1].value, "2");
    spawn_release(&spawn);
    info_clear(&job);
    info_clear(&own);
}

TEST(another_runs_ranks_on_this_host_are_not_local)
{
    struct job_message spec = {.name = "r@1", .size = 4, .hosts = "a,b"};
    struct info_list info = {0};
    struct error err;

    spec.layout = (struct ints){(int[]){0, 2, 1, 2}, 4};
    assert_done(describe_job(&info, &(struct local_job){.spec = &spec}, "b", NULL, &err), &err);
    assert_string_equal(info_find_string(info.items, info.count, PMIX_NODE_MAP), "a,b+1");
    assert_string_equal(info_find_string(info.items, info.count, PMIX_PROC_MAP), "0,2;1,3");
    info_clear(&info);
}

TEST(open_mpi_4s_help_is_unpacked_with_or_without_type_tags)
{
    char plain[] = "\0\0\0\1\0\0\0\2f\0"
                   "\0\0\0\1\0\0\0\2t\0"
                   "\0\0\0\1\1"
                   "\0\0\0\1\0\0\0\3hi";
    char tagged[] = "\11\0\0\0\1\3\0\0\0\2f\0"
                    "\11\0\0\0\1\3\0\0\0\2t\0"
                    "\11\0\0\0\1\7\1"
                    "\11\0\0\0\1\3\0\0\0\3hi";
    const pmix_byte_object_t blobs[] = {{plain, sizeof plain}, {tagged, sizeof tagged}};

    for (int i = 0; i < COUNT_OF(blobs); i++) {
        pmix_info_t data = {PMIX_LOG_MSG, .value = {PMIX_BYTE_OBJECT, .data.bo = blobs[i]}};
        struct log_message log = log_translate(&data, 1, NULL, 0);

        assert_string_equal(log.text, "hi");
        assert_text((char *)log.topic, "f:t");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(published_values_keep_their_type),
        cmocka_unit_test(locality_names_every_object_touched),
        cmocka_unit_test(a_spawn_gets_mpi_keys_and_sheds_the_parents_identity),
        cmocka_unit_test(another_runs_ranks_on_this_host_are_not_local),
        cmocka_unit_test(open_mpi_4s_help_is_unpacked_with_or_without_type_tags),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
