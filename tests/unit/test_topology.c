#include "tests/unit/mapper_support.h"

#include <ftw.h>
#include <sched.h>
#include <sys/stat.h>

#include "util/os/cgroup.h"
#include "util/topology/topology.h"

static char *encoded(struct topology *topology)
{
    assert_non_null(topology);
    char *text = topology_encode(topology);
    topology_free(topology);
    return text;
}

TEST(a_large_machine_has_a_short_description)
{
    struct error err;
    struct topology *topology = topology_from_synthetic(
        "package:2 numa:4 l3:2 l2:8 l1:1 core:1 pu:2(indexes=2*128:1*2)", &err);

    assert_non_null(topology);
    assert_int_equal(topology->thread_count, 256);
    assert_int_equal(topology->os_index[1], 128);
    assert_int_equal(topology->object_count[LEVEL_NUMA], 8);
    assert_int_equal(topology->objects[LEVEL_PACKAGE][1].first, 128);
    char *text = encoded(topology);
    assert_in_range(strlen(text), 1, 80);
    assert_text(encoded(topology_decode(text, &err)), text);
    free(text);
}

TEST(missing_levels_stay_missing_but_for_cores)
{
    struct error err;

    assert_text(encoded(topology_from_synthetic("pu:3(indexes=0,5,70)", &err)),
                "0;0,5,65;1*3;;;;3;");
}

TEST(gaps_and_a_quota_survive_the_wire)
{
    const char *text = "3;2,1*3;2,1*2;;-2,1;;1,-1,2;4";
    struct error err;

    assert_text(encoded(topology_decode(text, &err)), text);
}

TEST(decoding_trusts_nothing)
{
    const char *bad[] = {
        "",                   /* nothing */
        "0;;;;;;;",           /* no threads */
        "0;0,0;1*2;;;;;",     /* one CPU twice */
        "0;-1;1;;;;;",        /* a negative CPU */
        "0;0,1;1;;;;;",       /* a thread in no core */
        "0;0;1;;;;;2",        /* a package past the end */
        "0;0;1;;;;;0",        /* an empty one */
        "0;0;1;;;;",          /* a field short */
        "0;0;1;;;;;;",        /* one too many */
        "0;1:1*65536;1;;;;;", /* too many threads */
    };

    for (int i = 0; i < COUNT_OF(bad); i++) {
        struct error err;

        assert_null(topology_decode(bad[i], &err));
    }
}

TEST(bad_descriptions_are_refused)
{
    static const char *const huge[] = {"package:99999 core:99999 pu:2", "pu:0x1000000",
                                       "pu:+10000000", "pu:010000000",
                                       "pu:2(indexes=1,4000000000)"};
    struct error err;

    assert_null(topology_from_synthetic("cores:many", &err));
    assert_says(&err, "cores:many");
    assert_null(topology_from_synthetic("memcache:2 pu:2", &err));
    assert_says(&err, "not an hwloc description");
    for (int i = 0; i < COUNT_OF(huge); i++) {
        assert_null(topology_from_synthetic(huge[i], &err));
        assert_says(&err, "limit");
    }
    assert_null(topology_from_xml("<topology", &err));
    assert_says(&err, "lstopo");
}

TEST(discovery_keeps_to_the_affinity)
{
    cpu_set_t before, one;
    struct error err;
    int cpu = sched_getcpu();

    assert_int_equal(sched_getaffinity(0, sizeof before, &before), 0);
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    struct topology *topology = topology_discover(&err);
    assert_int_equal(sched_setaffinity(0, sizeof before, &before), 0);
    assert_non_null(topology);
    assert_int_equal(topology->thread_count, 1);
    assert_int_equal(topology->os_index[0], cpu);
    assert_null(getenv("HWLOC_PLUGINS_PATH"));
    topology_free(topology);
}

TEST(discovery_takes_a_synthetic_machine_whole)
{
    struct error err;

    setenv("HWLOC_SYNTHETIC", "package:3 core:50 pu:1", 1);
    struct topology *topology = topology_discover(&err);
    unsetenv("HWLOC_SYNTHETIC");
    assert_text(encoded(topology), "0;0,1*149;1*150;;;;150;50*3");
}

static void write_file(const char *root, const char *name, const char *text)
{
    char *path = xasprintf("%s/%s", root, name);

    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = must_have(fopen(path, "w"));
    fputs(text, file);
    fclose(file);
    free(path);
}

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *walk)
{
    return remove(path);
}

static int quota_of(const char *root, const char *membership)
{
    char *path = xasprintf("%s/self", root);

    write_file(root, "self", membership);
    int quota = cgroup_cpu_quota(path, root);
    free(path);
    return quota;
}

TEST(the_tightest_quota_on_the_way_up_counts)
{
    char root[] = "/tmp/muster-cgroup-XXXXXX";

    assert_non_null(mkdtemp(root));
    write_file(root, "a/cpu.max", "250000 100000\n");
    write_file(root, "a/b/cpu.max", "max 100000\n");
    write_file(root, "a/b/c/cpu.max", "800000 100000\n");
    write_file(root, "cpu/cpu.cfs_quota_us", "50000\n");
    write_file(root, "cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(quota_of(root, "0::/\n"), 0);
    assert_int_equal(quota_of(root, "0::/a/b/c\n"), 3);
    assert_int_equal(quota_of(root, "3:cpuset:/a\n"), 0);
    assert_int_equal(quota_of(root, "2:cpu,cpuacct:/docker/not-mounted\n0::/\n"), 1);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

TEST(memory_has_the_tightest_limit_and_the_nearest_count_of_kills)
{
    static const struct {
        const char *membership;
        struct cgroup_memory expected;
    } cases[] = {
        {"0::/\n", {0, -1}},
        {"0::/a/b/c\n", {4096, 2}},
        {"4:memory:/job\n0::/\n", {8192, 1}},
    };
    char root[] = "/tmp/muster-cgroup-XXXXXX";

    assert_non_null(mkdtemp(root));
    CLEANUP_FREE char *self = xasprintf("%s/self", root);

    write_file(root, "a/memory.max", "4096\n");
    write_file(root, "a/memory.events.local", "oom 9\noom_kill 7\n");
    write_file(root, "a/b/memory.max", "max\n");
    write_file(root, "a/b/memory.events.local", "oom 0\noom_kill 2\noom_group_kill 0\n");
    write_file(root, "memory/memory.limit_in_bytes", "9223372036854771712\n");
    write_file(root, "memory/job/memory.limit_in_bytes", "8192\n");
    write_file(root, "memory/job/memory.oom_control", "oom_kill_disable 0\noom_kill 1\n");
    for (int i = 0; i < COUNT_OF(cases); i++) {
        write_file(root, "self", cases[i].membership);
        assert_int_equal(cgroup_memory(self, root).limit, cases[i].expected.limit);
        assert_int_equal(cgroup_memory(self, root).kills, cases[i].expected.kills);
    }
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

TEST(a_described_machine_is_what_hwloc_would_build)
{
    static const char *const descriptions[] = {
        "package:3 numa:2 l3:1 l2:5 core:3 pu:2",
        "3 5 7",
        "pack:3 [numa(memory=3GB)] l3:3(size=32MB) core:0x5 pu:1",
        "numa:3 package:3 group:3 pu:3",
        "2 3 1 4 3 1 2",
        "pack:1 die:3 core:7 pu:4",
        "pu:11"};
    struct error err;

    for (int i = 0; i < COUNT_OF(descriptions); i++) {
        setenv("HWLOC_SYNTHETIC", descriptions[i], 1);
        char *built = encoded(topology_discover(&err));
        unsetenv("HWLOC_SYNTHETIC");
        char *scaled = encoded(topology_from_synthetic(descriptions[i], &err));
        assert_string_equal(scaled, built);
        free(scaled);
        free(built);
    }
    struct topology *largest = must_have(topology_from_synthetic("core:65536 pu:1", &err));
    assert_int_equal(largest->object_count[LEVEL_CORE], 65536);
    topology_free(largest);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_large_machine_has_a_short_description),
        cmocka_unit_test(missing_levels_stay_missing_but_for_cores),
        cmocka_unit_test(gaps_and_a_quota_survive_the_wire),
        cmocka_unit_test(decoding_trusts_nothing),
        cmocka_unit_test(bad_descriptions_are_refused),
        cmocka_unit_test(memory_has_the_tightest_limit_and_the_nearest_count_of_kills),
        cmocka_unit_test(a_described_machine_is_what_hwloc_would_build),
        cmocka_unit_test(discovery_keeps_to_the_affinity),
        cmocka_unit_test(discovery_takes_a_synthetic_machine_whole),
        cmocka_unit_test(the_tightest_quota_on_the_way_up_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
