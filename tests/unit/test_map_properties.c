/* What holds for every map: seeded random requests on hosts of mixed topologies, one after another
 * on one ledger. */
#include "tests/unit/map_ledger.h"

#include "mapper/display/display.h"
#include "util/ranges.h"

#define PICK(seed, ...)                                                                            \
    ((const char *[]){__VA_ARGS__})[draw(seed, COUNT_OF(((const char *[]){__VA_ARGS__})))]

enum {
    SEEDS = 4000,
    JOBS = 3,
};

static const char *const shapes[] = {
    "0;0,1*7;1*8;;1*8;4*2;4*2;4*2",            /* two packages */
    "0;0,8:-7*7,8;2*8;2*8;4*4;8*2;4*4;8*2",    /* hardware threads, numbered apart */
    "0;3,2,1,30,1,1,1;1,2,2,1,1;;;-1,4;7;1,6", /* what a cpuset leaves */
    "2;0,1*5;1*6;;;;6;3*2",                    /* under a quota */
    "0;0;1;;;;;",                              /* one CPU and nothing else */
};

static void random_hosts(uint64_t *seed, struct host_list *list, enum host_syntax syntax)
{
    for (int count = 1 + draw(seed, 4); count > 0; count--) {
        int number = draw(seed, 4);
        char *line = xasprintf("n%d%s", number,
                               PICK(seed, "", "", ":1", ":3", ":12", ":*", " slots=2 max_slots=5"));

        add_hosts(list, line, syntax);
        free(line);
    }
}

/* Words that contradict each other leave a policy that is still worth mapping. */
static void random_policy(uint64_t *seed, struct map_policy *policy)
{
    struct error ignored;

    policy_map_by(policy,
                  PICK(seed, ":", ":", "slot", "node", "core", "hwthread", "package", "numa:span",
                       "l3cache", "ppr:2:node", "ppr:2:package", "seq", "pe-list=0,2,1",
                       "pe-list=1,0:ordered"),
                  "map", &ignored);
    policy_map_by(policy, PICK(seed, ":", ":", ":", ":", ":PE=2", ":PE=3", ":HWTCPUS"), "cpus",
                  &ignored);
    policy_map_by(policy, PICK(seed, ":", ":", ":OVERSUBSCRIBE", ":NOOVERSUBSCRIBE"), "over",
                  &ignored);
    if (draw(seed, 2))
        policy_bind_to(policy,
                       PICK(seed, "none", "core", "hwthread", "package", "l2cache:if-supported",
                            "core:overload-allowed", "numa:overload-allowed", "core:2", "rr",
                            "user:0,1+2"),
                       "bind", &ignored);
    if (draw(seed, 3) == 0)
        policy_rank_by(policy, PICK(seed, "slot", "node", "fill", "span", "core", "package:span"),
                       "rank", &ignored);
    if (draw(seed, 12) == 0)
        policy_ppn(policy, "2", "ppn", &ignored);
    if (draw(seed, 8) == 0)
        policy_threads_per_rank(policy, PICK(seed, "1", "2", "3"), "threads", &ignored);
    if (!is_stated(&policy->binding.origin) && draw(seed, 12) == 0)
        policy_pin_domain(policy, PICK(seed, "auto", "omp", "core", "numa", "3"), "pin", &ignored);
}

static void random_own_policy(uint64_t *seed, struct map_request *request)
{
    struct map_policy *own = xcalloc(1, sizeof *own);
    struct error ignored;

    random_policy(seed, own);
    own->oversubscribe = (struct map_setting){0};
    policy_promote(&request->policy, own, &ignored);
    request->programs[request->program_count - 1].policy = own;
}

static void random_request(uint64_t *seed, struct map_request *request)
{
    int lists = draw(seed, 4), programs = draw(seed, 4) ? 1 : 3;

    random_policy(seed, &request->policy);
    if (lists == 1)
        random_hosts(seed, &request->hostfile, draw(seed, 2) ? HOSTS_FILE : HOSTS_HYDRA_FILE);
    for (int i = 0; i < programs; i++) {
        struct map_program *program = APPEND(request->programs, request->program_count);

        program->rank_count = programs > 1 ? 1 + draw(seed, 3) : draw(seed, 10);
        program->threads = draw(seed, 4) ? 0 : 1 + draw(seed, 3);
        if (i > 0 && draw(seed, 3) == 0)
            random_own_policy(seed, request);
        if (lists > 1 && draw(seed, 4))
            random_hosts(seed, &program->hosts, HOSTS_LIST);
    }
}

static void check_each_rank_once(const struct map *map, const struct map_request *request)
{
    int total = 0, rank = 0;

    for (int i = 0; i < map->host_count; i++) {
        const struct map_host *host = &map->hosts[i];

        for (int local = 0; local < host->rank_count; local++) {
            assert_int_equal(map->ranks[host->ranks[local]].host, i);
            assert_int_equal(map->ranks[host->ranks[local]].local_rank, local);
        }
        total += host->rank_count;
    }
    for (int program = 0; program < request->program_count; program++) {
        if (request->programs[program].rank_count > 0)
            assert_int_equal(map->program_sizes[program], request->programs[program].rank_count);
        for (int i = 0; i < map->program_sizes[program]; i++, rank++) {
            assert_int_equal(map->ranks[rank].program, program);
            assert_int_equal(map->ranks[rank].program_rank, i);
        }
    }
    assert_int_equal(total, map->rank_count);
    assert_int_equal(rank, map->rank_count);
}

static void check_own_hosts(const struct map *map, const struct map_request *request)
{
    for (const struct map_rank *rank = map->ranks; rank < map->ranks + map->rank_count; rank++) {
        const struct host_list *own = &request->programs[rank->program].hosts;
        bool listed = own->count == 0;

        for (int i = 0; i < own->count; i++)
            listed |= strcmp(own->entries[i].name, map->hosts[rank->host].name) == 0;
        assert_true(listed);
    }
}

static void check_slots(const struct map *map, const struct map_host *host)
{
    const struct map_setting *allowed = &map->groups[0].policy.oversubscribe;
    int ranks = host->slots_in_use + host->rank_count;
    int cpus = usable_cpus(host->topology, host->cpu_unit == LEVEL_HWTHREAD);
    bool counts_threads = false;

    for (int i = 0; i < map->group_count; i++)
        counts_threads |= map->groups[i].policy.threads_per_rank.value > 0;
    if (host->counted.max > 0)
        assert_in_range(ranks, 1, host->counted.max);
    if (!host->counted.wraps && (!counts_threads || ranks > host->slots))
        assert_int_equal(host->oversubscribed, ranks > host->slots);
    if (host->oversubscribed)
        assert_true(is_stated(&allowed->origin) ? allowed->value : host->counted.elastic);
    assert_int_equal(host->yield, host->oversubscribed || ranks > cpus);
}

static bool holds(const struct cpu_set *set, int thread)
{
    for (int i = 0; i < set->count; i++)
        if (set->threads[i] == thread)
            return true;
    return false;
}

/* The plan's text names exactly the threads of the set, and all are the host's. */
static void check_cpus(const struct cpu_set *set, const struct topology *topology)
{
    struct ints listed = {0};
    struct error err;
    int found = 0;

    assert_done(ranges_parse(set->cpus, MOST_THREADS, &listed, &err), &err);
    for (int i = 0; i < listed.count; i++)
        for (int thread = 0; thread < topology->thread_count; thread++)
            found += topology->os_index[thread] == listed.items[i] && holds(set, thread);
    assert_int_equal(found, listed.count);
    assert_int_equal(found, set->count);
    free(listed.items);
}

/* `load` has the job charged to it. */
static void check_binding(const struct map *map, const struct map_rank *rank, const int *load,
                          bool may_share)
{
    const struct map_host *host = &map->hosts[rank->host];
    const struct map_group *group = &map->groups[rank->group];
    int width = group->binds_threads ? group->threads : group->policy.cpus_per_rank.value, cpus = 0;

    assert_int_equal(rank->binding == NULL, rank->unbound != UNBOUND_NOT);
    if (rank->binding == NULL) {
        assert_true(!group->binding_required || rank->unbound == UNBOUND_NO_SET);
        return;
    }
    check_cpus(rank->binding, host->topology);
    for (int i = 0; i < rank->claim->count; i++) {
        assert_true(holds(rank->binding, rank->claim->threads[i]));
        if (!may_share)
            assert_int_equal(load[rank->claim->threads[i]], 1);
    }
    for (int cpu = 0; cpu < host->topology->object_count[group->cpu_unit]; cpu++)
        cpus += holds(rank->claim, host->topology->objects[group->cpu_unit][cpu].first);
    if (!binds_by_position(&group->policy))
        assert_int_equal(cpus, width > 0 ? width : 1);
    if (!group->is_chosen && group->threads > 0 && !group->policy.threads_per_rank.value)
        assert_int_equal(cpus, group->threads);
}

static bool may_share_cpus(const struct map *map)
{
    for (const struct map_group *at = map->groups; at < map->groups + map->group_count; at++)
        if (at->policy.binding.overload_allowed || at->policy.binding.is_hydras ||
            binds_by_position(&at->policy))
            return true;
    return false;
}

static char *all_displays(const struct map *map)
{
    map_display *const displays[] = {display_map,     display_allocation,     display_explain,
                                     display_cpus,    display_topology,       display_devel_map,
                                     display_map_xml, display_allocation_xml, display_bindings};
    const struct map_view view = {map, .job = 1};
    struct text text;
    FILE *out = text_open(&text);

    for (int i = 0; i < COUNT_OF(displays) - map->is_refused; i++)
        for (int part = 0; displays[i](out, &view, part); part++)
            continue;
    display_svg(out, &view);
    return text_close(&text);
}

/* What there is of a refused map can be shown, and holds each of its ranks once. */
static void check_refused(const struct map_request *request, const struct test_ledger *ledger)
{
    struct error err;
    int total = 0;

    if (ledger->count == 0 || request_check(request, &err) < 0)
        return;
    struct map *map = map_refused(request, ledger->pool, ledger->count);
    CLEANUP_FREE char *shown = all_displays(map);

    for (int i = 0; i < map->host_count; i++)
        total += map->hosts[i].rank_count;
    assert_int_equal(total, map->rank_count);
    assert_in_range(map->rank_count, 0, map->wanted_count);
    assert_non_null(strstr(shown, "refused"));
    map_free(map);
}

/* Whatever the later programs ask for, the first one's ranks keep their hosts. */
static void check_first_program_stays(const struct map *map, const struct map_request *request,
                                      const struct test_ledger *ledger)
{
    CLEANUP(map_request_clear) struct map_request plain;
    struct error err;

    map_request_copy(&plain, request);
    for (int i = 1; i < plain.program_count; i++) {
        if (plain.programs[i].policy)
            policy_clear(plain.programs[i].policy);
    }
    struct map *other = map_job(&plain, ledger->pool, ledger->count, &err);

    for (int rank = 0; other && rank < map->program_sizes[0]; rank++)
        assert_int_equal(other->ranks[rank].host, map->ranks[rank].host);
    map_free(other);
}

/* A copy of the request, with its own addresses, gives the same bytes. */
static void check_repeatable(const struct map *map, const struct map_request *request,
                             const struct test_ledger *ledger)
{
    struct map_request copy;
    struct error err;

    map_request_copy(&copy, request);
    struct map *again = must_have(map_job(&copy, ledger->pool, ledger->count, &err));
    char *expected = all_displays(map);
    assert_text(all_displays(again), expected);
    free(expected);
    map_free(again);
    map_request_clear(&copy);
}

/* A job that fits maps the same once it may oversubscribe. */
static void check_leave_changes_nothing(const struct map *map, struct map_request *request,
                                        const struct test_ledger *ledger)
{
    struct error err;
    bool fits = !is_stated(&request->policy.oversubscribe.origin);

    for (int i = 0; i < ledger->count; i++)
        fits &= !ledger->pool[i].slots.elastic;
    /* Hydra's lists go round regardless of slots once they may. */
    if (!fits || request->policy.per_host.value > 0 ||
        (request->hostfile.count > 0 && request->hostfile.entries[0].syntax == HOSTS_HYDRA_FILE))
        return;
    assert_done(policy_map_by(&request->policy, true ? ":OVERSUBSCRIBE" : ":NOOVERSUBSCRIBE",
                              "--oversubscribe", &err),
                &err);
    struct map *again = must_have(map_job(request, ledger->pool, ledger->count, &err));
    char *expected = placement_of(map);
    assert_text(placement_of(again), expected);
    free(expected);
    map_free(again);
}

/* Returns whether the job was mapped. */
static bool check_job(struct map_request *request, struct test_ledger *ledger)
{
    struct error err = {""};
    struct map *map = map_job(request, ledger->pool, ledger->count, &err);

    if (map == NULL) {
        bool default_binding = !is_stated(&request->policy.binding.origin) &&
                               request->policy.cpus_per_rank.value == 0 &&
                               request->policy.mapping.by != MAP_BY_PE_LIST;

        for (int i = 0; i < request->program_count; i++)
            default_binding &= request->programs[i].policy == NULL;
        assert_string_not_equal(err.text, "");
        assert_false(default_binding && strstr(err.text, "not enough CPUs"));
        check_refused(request, ledger);
        return false;
    }
    check_each_rank_once(map, request);
    check_own_hosts(map, request);
    check_repeatable(map, request, ledger);
    check_first_program_stays(map, request, ledger);
    check_leave_changes_nothing(map, request, ledger);
    ledger_charge(ledger, map, 1);
    for (const struct map_rank *rank = map->ranks; rank < map->ranks + map->rank_count; rank++) {
        check_slots(map, &map->hosts[rank->host]);
        check_binding(map, rank, ledger->loads[rank->host], may_share_cpus(map));
    }
    map_free(map);
    return true;
}

/* The first job's hosts are the pool. Returns how many jobs were mapped. */
static int check_run(uint64_t seed, struct topology *const *topologies)
{
    struct test_ledger ledger = {0};
    int mapped = 0;

    for (int job = 0; job < JOBS; job++) {
        struct map_request request = {0};
        struct named_hosts hosts;
        struct error err;

        random_request(&seed, &request);
        if (ledger.count == 0 && request_hosts(&request, "n0", &hosts, &err) == 0) {
            ledger_add(&ledger, &hosts, NULL);
            for (int i = 0; i < ledger.count; i++)
                ledger.pool[i].topology = topologies[draw(&seed, draw(&seed, 3) ? 2 : 5)];
        }
        mapped += check_job(&request, &ledger);
        map_request_clear(&request);
    }
    return mapped;
}

TEST(every_map_keeps_the_rules)
{
    struct topology *topologies[COUNT_OF(shapes)];
    struct error err;
    int mapped = 0;

    for (int i = 0; i < COUNT_OF(shapes); i++)
        assert_non_null(topologies[i] = topology_decode(shapes[i], &err));
    for (uint64_t seed = 1; seed <= SEEDS; seed++)
        mapped += check_run(seed, topologies);
    assert_in_range(mapped, SEEDS / 2, SEEDS * JOBS);
    for (int i = 0; i < COUNT_OF(shapes); i++)
        topology_free(topologies[i]);
}

static char *try_placement(const struct map_request *request, const struct test_ledger *ledger)
{
    struct error err;
    struct map *map = map_job(request, ledger->pool, ledger->count, &err);
    char *placement = map ? placement_of(map) : xstrdup(err.text);

    map_free(map);
    return placement;
}

/* The programs of one group share what is known of their list, and skip most of its hosts. One
 * with a policy of its own, even an empty one, is a group by itself and starts afresh. */
static void check_shared_list(uint64_t seed, const struct topology *topology)
{
    CLEANUP(map_request_clear) struct map_request request = {0};
    struct test_ledger ledger = {0};
    struct named_hosts hosts;
    struct error err;
    enum host_syntax syntax = draw(&seed, 3) ? HOSTS_LIST : HOSTS_HYDRA_LIST;

    for (int i = 0; i < MOST_HOSTS; i++) {
        CLEANUP_FREE char *entry = xasprintf("n%d%s", i, PICK(&seed, "", ":1", ":2", ":5"));

        add_hosts(&request.hosts, entry, syntax);
    }
    policy_map_by(&request.policy, PICK(&seed, "slot", "node", "seq", "ppr:3:node"), "map", &err);
    policy_map_by(&request.policy, PICK(&seed, ":", ":OVERSUBSCRIBE"), "over", &err);
    policy_bind_to(&request.policy, "none", "bind", &err);
    for (int left = 2 + draw(&seed, 14); left > 0; left--)
        APPEND(request.programs, request.program_count)->rank_count = 1 + draw(&seed, 3);
    assert_done(request_hosts(&request, NULL, &hosts, &err), &err);
    ledger_add(&ledger, &hosts, topology);
    CLEANUP_FREE char *together = try_placement(&request, &ledger);

    for (int i = 0; i < request.program_count; i++)
        request.programs[i].policy = xcalloc(1, sizeof(struct map_policy));
    assert_text(try_placement(&request, &ledger), together);
}

TEST(programs_that_share_a_list_get_the_hosts_that_each_would_alone)
{
    struct error err;
    struct topology *topology = topology_from_synthetic("core:3 pu:1", &err);

    for (uint64_t seed = 1; seed <= SEEDS / 4; seed++)
        check_shared_list(seed, topology);
    topology_free(topology);
}

TEST(a_million_ranks_share_their_cpu_sets)
{
    struct map_request request = {0};
    struct named_hosts hosts;
    struct error err;
    struct topology *topology = topology_from_synthetic("package:2 core:64 pu:2", &err);

    add_hosts(&APPEND(request.programs, request.program_count)->hosts, "n[1-8000]:128", HOSTS_LIST);
    assert_done(request_hosts(&request, NULL, &hosts, &err), &err);
    struct pool_host *pool = xcalloc((size_t)hosts.count, sizeof *pool);
    for (int i = 0; i < hosts.count; i++)
        pool[i] = (struct pool_host){
            .name = hosts.items[i].name, .slots = hosts.items[i].slots, .topology = topology};
    struct map *map = must_have(map_job(&request, pool, hosts.count, &err));
    assert_int_equal(map->rank_count, 8000 * 128);
    assert_int_equal(map->set_count, 128);
    assert_string_equal(map->ranks[map->rank_count - 1].binding->cpus, "254-255");
    map_free(map);
    free(pool);
    named_hosts_clear(&hosts);
    map_request_clear(&request);
    topology_free(topology);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_map_keeps_the_rules),
        cmocka_unit_test(programs_that_share_a_list_get_the_hosts_that_each_would_alone),
        cmocka_unit_test(a_million_ranks_share_their_cpu_sets),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
