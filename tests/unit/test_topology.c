#include "tests/unit/mapper_support.h"

#include <ftw.h>
#include <sched.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "util/os/cgroup.h"
#include "util/path.h"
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

/* For each kind of object, a digit for each CPU that names the one it is in, or '-' for none. */
struct machine {
    const char *cores, *clusters, *l2s, *l3s, *dies, *domains, *packages;
};

static void write_members(const char *root, const char *mask_file, const char *list_file,
                          const char *objects, char object)
{
    CLEANUP(ints_clear) struct ints cpus = {0};
    unsigned bits = 0;

    for (int cpu = 0; objects[cpu]; cpu++) {
        if (objects[cpu] == object) {
            *APPEND(cpus.items, cpus.count) = cpu;
            bits |= 1U << cpu;
        }
    }
    CLEANUP_FREE char *mask = xasprintf("%x\n", bits),
                      *list = ranges_format(cpus.items, cpus.count);

    write_file(root, mask_file, mask);
    write_file(root, list_file, list);
}

static void write_object(const char *system, int cpu, const char *name, const char *objects)
{
    CLEANUP_FREE char *mask = xasprintf("cpu/cpu%d/topology/%s_cpus", cpu, name),
                      *list = xasprintf("%s_list", mask);

    if (objects)
        write_members(system, mask, list, objects, objects[cpu]);
}

static void write_cache(const char *system, int cpu, int index, const char *objects)
{
    static const char *const types[] = {"Data\n", "Instruction\n", "Unified\n", "Unified\n"},
                             *const levels[] = {"1\n", "1\n", "2\n", "3\n"};
    CLEANUP_FREE char *folder = xasprintf("%s/cpu/cpu%d/cache/index%d", system, cpu, index);

    if (objects[cpu] == '-')
        return;
    path_make_folders(folder, 0700);
    write_file(folder, "type", types[index]);
    write_file(folder, "level", levels[index]);
    write_members(folder, "shared_cpu_map", "shared_cpu_list", objects, objects[cpu]);
}

static void write_machine(const char *system, const struct machine *machine)
{
    int count = (int)strlen(machine->cores);
    char last_domain = '0';

    path_make_folders(system, 0700);
    for (int cpu = 0; cpu < count; cpu++) {
        CLEANUP_FREE char *mask = xasprintf("node/node%c/cpumap", machine->domains[cpu]),
                          *list = xasprintf("node/node%c/cpulist", machine->domains[cpu]);
        const char *caches[] = {machine->cores, machine->cores, machine->l2s, machine->l3s};

        write_object(system, cpu, "core", machine->cores);
        write_object(system, cpu, "cluster", machine->clusters);
        write_object(system, cpu, "die", machine->dies);
        write_object(system, cpu, "package", machine->packages);
        for (int index = 0; index < COUNT_OF(caches); index++)
            write_cache(system, cpu, index, caches[index]);
        write_members(system, mask, list, machine->domains, machine->domains[cpu]);
        last_domain = (char)MAX(last_domain, machine->domains[cpu]);
    }
    CLEANUP_FREE char *cpus = xasprintf("0-%d\n", count - 1),
                      *domains = xasprintf("0-%c\n", last_domain);

    write_file(system, "cpu/online", cpus);
    write_file(system, "node/online", domains);
}

/* Returns NULL if the machine is left to hwloc. Either way, `by_hwloc` gets what that finds. */
static char *read_machine(const struct machine *machine, const char *allowed, char **by_hwloc)
{
    char root[] = "/tmp/muster-sysfs-XXXXXX";
    CLEANUP(ints_clear) struct ints cpus = {0};
    struct error err;

    assert_non_null(mkdtemp(root));
    CLEANUP_FREE char *system = xasprintf("%s/sys/devices/system", root);

    write_machine(system, machine);
    write_file(root, "proc/mounts", "cpuset /cpuset cpuset rw 0 0\n");
    write_file(root, "proc/self/cpuset", "/\n");
    write_file(root, "cpuset/cpus", allowed);
    assert_int_equal(ranges_parse(allowed, 32, &cpus, &err), 0);
    struct topology *own = topology_from_sysfs(system, &cpus);

    setenv("HWLOC_FSROOT", root, true);
    *by_hwloc = encoded(topology_discover(&err));
    unsetenv("HWLOC_FSROOT");
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return own ? encoded(own) : NULL;
}

TEST(sysfs_gives_what_hwloc_finds)
{
    static const struct machine machines[] = {
        /* Two packages whose CPUs alternate, with the second threads numbered last. */
        {"01230123", NULL, "01230123", "01010101", NULL, "01010101", "01010101"},
        /* Two domains within one cache, and two caches within one domain. */
        {"01234567", NULL, "01234567", "00000000", NULL, "01100110", "00000000"},
        {"00112233", NULL, "00112233", "00110011", NULL, "00000000", "00000000"},
        /* Large cores, small ones that share a cache, and two that lack the last. */
        {"00123456", "00111122", "00111122", "000000--", NULL, "00000000", "00000000"},
        /* Only dies and clusters tell the order. */
        {"01234567", "01230123", "01234567", "--------", "01010101", "00000000", "00000000"},
    };
    static const char *const allowed[] = {"0-7", "1-6", "2,5,7", "3-4"};

    for (int i = 0; i < COUNT_OF(machines); i++) {
        for (int j = 0; j < COUNT_OF(allowed); j++) {
            CLEANUP_FREE char *by_hwloc = NULL;
            CLEANUP_FREE char *own = read_machine(&machines[i], allowed[j], &by_hwloc);

            assert_non_null(own);
            assert_string_equal(own, by_hwloc);
        }
    }
}

TEST(objects_that_overlap_are_left_to_hwloc)
{
    static const struct machine odd = {"012345", NULL,     "001122", "000111",
                                       NULL,     "000000", "000000"};
    CLEANUP_FREE char *by_hwloc = NULL;

    setenv("HWLOC_HIDE_ERRORS", "2", true);
    assert_null(read_machine(&odd, "0-5", &by_hwloc));
    unsetenv("HWLOC_HIDE_ERRORS");
}

TEST(siblings_that_are_cores_of_their_own_are_left_to_hwloc)
{
    char root[] = "/tmp/muster-sysfs-XXXXXX";
    struct ints cpus = {(int[]){0, 1}, 2};

    assert_non_null(mkdtemp(root));
    write_machine(root, &(struct machine){"00", NULL, "00", "00", NULL, "00", "00"});
    write_file(root, "cpu/cpu0/topology/core_id", "0\n");
    write_file(root, "cpu/cpu1/topology/core_id", "0\n");
    free(encoded(topology_from_sysfs(root, &cpus)));
    write_file(root, "cpu/cpu1/topology/core_id", "1\n");
    assert_null(topology_from_sysfs(root, &cpus));
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

TEST(this_machine_is_what_hwloc_finds)
{
    struct error err;
    CLEANUP_FREE char *own = encoded(topology_discover(&err));

    setenv("HWLOC_THISSYSTEM", "1", true);
    assert_text(encoded(topology_discover(&err)), own);
    unsetenv("HWLOC_THISSYSTEM");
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
        cmocka_unit_test(sysfs_gives_what_hwloc_finds),
        cmocka_unit_test(objects_that_overlap_are_left_to_hwloc),
        cmocka_unit_test(siblings_that_are_cores_of_their_own_are_left_to_hwloc),
        cmocka_unit_test(this_machine_is_what_hwloc_finds),
        cmocka_unit_test(discovery_keeps_to_the_affinity),
        cmocka_unit_test(discovery_takes_a_synthetic_machine_whole),
        cmocka_unit_test(the_tightest_quota_on_the_way_up_counts),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
