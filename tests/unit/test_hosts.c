#include "tests/unit/mapper_support.h"

#include "mapper/policy/request.h"

/* "user@name/slots<max^port" for each entry, less what it leaves out. Clears the list. */
static char *spelled(struct host_list *list)
{
    struct text text;
    FILE *out = text_open(&text);

    for (int i = 0; i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];

        fprintf(out, "%s%s%s%s", i ? " " : "", entry->user ? entry->user : "",
                entry->user ? "@" : "", entry->name);
        if (entry->slots != SLOTS_UNSTATED)
            fprintf(out, entry->slots == SLOTS_AUTO ? "/*" : "/%d", entry->slots);
        if (entry->max_slots)
            fprintf(out, "<%d", entry->max_slots);
        if (entry->port)
            fprintf(out, "^%d", entry->port);
    }
    host_list_clear(list);
    return text_close(&text);
}

static void check_readings(const char *const cases[][2], int count, enum host_syntax syntax)
{
    for (int i = 0; i < count; i++) {
        struct host_list list = {0};

        add_hosts(&list, cases[i][0], syntax);
        assert_text(spelled(&list), cases[i][1]);
    }
}

TEST(lists_are_read_as_written)
{
    const char *const cases[][2] = {
        {"a,b:2,c:*,d:AUTO", "a b/2 c/* d/*"},
        {" a , b ,", "a b"},
        {"a\nb\n", "a b"},
        {"me@w.east,me@corp@w.west:3", "me@w.east me@corp@w.west/3"},
        {"n[01-02,20]:4,x", "n01/4 n02/4 n20/4 x"},
        {"10.0.0.1:2,::1,[::1]:2,u@[fe80::1%eth0],2001:db8::1:4",
         "10.0.0.1/2 ::1 ::1/2 u@fe80::1%eth0 2001:db8::1:4"},
        {"a slots=2 port=2222,b", "a/2^2222 b"},
    };

    check_readings(cases, COUNT_OF(cases), HOSTS_LIST);
}

TEST(files_are_read_as_saved)
{
    const char *const cases[][2] = {
        {"\xef\xbb\xbfn1 slots=2\r\nn2\r\n", "n1/2 n2"},
        {"n1\rn2", "n1 n2"},
        {"n1\n\xef\xbb\xbfn2\n", "n1 n2"},
        {"# \xe9t\xe9\n\n\tn1\tSLOTS = 2 Max-Slots\t=4#x\n  \n", "n1/2<4"},
        {"n1 cpu=1\nn2 count=2\nn3 max_slots=3\nn4:4\nn5 slots=0", "n1/1 n2/2 n3/3<3 n4/4 n5/0"},
        {"n[1-2,5] user=me port=22", "me@n1^22 me@n2^22 me@n5^22"},
        {"fd00::7 slots=2", "fd00::7/2"},
    };

    check_readings(cases, COUNT_OF(cases), HOSTS_FILE);
}

TEST(errors_give_the_line_the_token_and_the_fix)
{
    const char *cases[][2] = {
        {"a\r\n\r\nb cores=4", "hosts:3: 'cores=4' has an unknown keyword; use slots="},
        {"a 4", "write slots=4"},
        {"a b", "'b'; write one host a line"},
        {"a,4", "'a,4' is not a host name"},
        {"slots=4", "put the name first"},
        {"a slots=", "'slots=' has a bad slot count"},
        {"a slots=2.5", "'slots=2.5'"},
        {"a slots=99999999999", "'slots=99999999999'"},
        {"a:2 slots=2", "second slot count"},
        {"a slots=4 max_slots=2", "max_slots=2 is below slots=4"},
        {"a port=65536", "'port=65536'"},
        {"-oProxyCommand", "option of ssh"},
        {"-l@a", "option of ssh"},
        {"me@-a", "option of ssh"},
        {"a user=-x", "option of ssh"},
        {"a;reboot", "'a;reboot' is not a host name"},
        {"$(id)@a", "not a user name"},
        {"a\xc2\xa0slots", "'a\\xc2\\xa0slots'"},
        {"a:1:2", "[ADDRESS]:SLOTS"},
        {":2", "not a host name"},
        {"n[1-", "n[01-16,20]"},
        {"n[1-60000]\nm[1-60000]", "hosts:2: the list has more than"},
        {"# nobody\n", "hosts names no host"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct host_list list = {0};
        struct error err;

        add_hosts(&list, "kept", HOSTS_LIST);
        assert_int_equal(
            host_list_parse(&list, cases[i][0], strlen(cases[i][0]), HOSTS_FILE, "hosts", &err),
            -1);
        assert_says(&err, cases[i][1]);
        assert_text(spelled(&list), "kept");
    }
}

TEST(utf16_is_named)
{
    struct host_list list = {0};
    struct error err;

    assert_int_equal(host_list_parse(&list, "\xff\xfen\0", 4, HOSTS_FILE, "hosts", &err), -1);
    assert_says(&err, "UTF-8");
}

/* `variables` are separated by '|'. Returns the allocation, or the error. */
static char *allocation(const char *variables, const char *file)
{
    struct host_list list = {0};
    struct strv env = {0};
    struct error err;

    strv_split(&env, variables, "|");
    assert_int_equal(scheduler_file(&env) != NULL, file != NULL);
    int status = scheduler_hosts(&list, &env, file, file ? strlen(file) : 0, &err);
    strv_clear(&env);
    return status < 0 ? xstrdup(err.text) : spelled(&list);
}

TEST(schedulers_give_hosts_and_slots)
{
    assert_text(allocation("PATH=/bin", NULL), "");
    assert_text(allocation("SLURM_JOB_NODELIST=r[1-2]n[1,3],x|SLURM_TASKS_PER_NODE=2(x3),4,1|"
                           "SLURM_JOB_CPUS_PER_NODE=8(x5)",
                           NULL),
                "r1n1/2 r1n3/2 r2n1/2 r2n3/4 x/1");
    assert_text(allocation("SLURM_NODELIST=a,b|SLURM_JOB_CPUS_PER_NODE=8(x2)", NULL), "a/8 b/8");
    assert_text(allocation("PBS_NODEFILE=/f", "a\na\nb\na\n"), "a/2 b/1 a/1");
    assert_text(allocation("LSB_MCPU_HOSTS=a 4 b 2 ", NULL), "a/4 b/2");
    assert_text(allocation("LSB_HOSTS=a a b", NULL), "a/2 b/1");
    assert_text(allocation("PE_HOSTFILE=/f", "a 4 all.q@a UNDEFINED\nb 1 all.q@b 0,1:0,2\n"),
                "a/4 b/1");
}

TEST(a_broken_allocation_is_refused)
{
    assert_text(allocation("SLURM_NODELIST=a,b|SLURM_TASKS_PER_NODE=2(x3)", NULL),
                "SLURM_TASKS_PER_NODE=2(x3) does not give one count for each of the allocation's "
                "2 hosts");
    assert_text(allocation("LSB_MCPU_HOSTS=a 4 b x", NULL),
                "LSB_MCPU_HOSTS: 'x' is not a slot count");
    assert_text(allocation("PBS_NODEFILE=/f", ""),
                "/f names no host; unset PBS_NODEFILE if this is not a PBS job");
}

/* The hosts that these lists name, with their slots on 8 cores; or the error. */
static char *named(const char *dashed, const char *hostfile, const char *allocated)
{
    struct map_request request = {0};
    struct map_program *program = APPEND(request.programs, request.program_count);
    struct host_list counted = {0};
    struct named_hosts hosts;
    struct error err;
    struct topology *topology = topology_from_synthetic("core:8 pu:2", &err);

    if (dashed)
        add_hosts(&program->hosts, dashed, HOSTS_LIST);
    if (hostfile)
        add_hosts(&request.hostfile, hostfile, HOSTS_FILE);
    if (allocated)
        add_hosts(&request.allocation, allocated, HOSTS_FILE);
    int status = request_hosts(&request, "here", &hosts, &err);
    for (int i = 0; i < hosts.count; i++) {
        const struct named_host *host = &hosts.items[i];

        host_list_add(&counted,
                      &(struct host_entry){host->name, host->user, host->port,
                                           host_slots_count(&host->slots, topology),
                                           host->slots.max, HOSTS_FILE, .has_colon = false});
    }
    named_hosts_clear(&hosts);
    map_request_clear(&request);
    topology_free(topology);
    return status < 0 ? xstrdup(err.text) : spelled(&counted);
}

TEST(mentions_add_up)
{
    assert_text(named(NULL, NULL, NULL), "here/8");
    assert_text(named("b:2,a,b:1,c:*,c:1,d:0", NULL, NULL), "b/3 a/8 c/9");
    assert_text(named(NULL, "a\nb\nb\nc slots=2\nc\nd slots=2\nd slots=3", NULL),
                "a/8 b/2 c/3 d/5");
    assert_text(named(NULL, "a slots=1 max_slots=2\na slots=3\nb:* max_slots=4", NULL),
                "a/4<5 b/4<4");
}

TEST(inner_lists_select_from_outer_ones)
{
    const char *file = "me@a slots=4 port=22\nb slots=2 max_slots=3\nc slots=0";

    assert_text(named("b:9,a", file, NULL), "b/3<3 me@a/4^22");
    assert_text(named("you@a:1", file, NULL), "you@a/1^22");
    assert_text(named(NULL, NULL, "a:2\nb:3"), "a/2 b/3");
    assert_text(named("b,x", NULL, "a:2\nb:3"), "b/3 x/8");
    assert_text(named(NULL, "b", "a:2\nb:3"), "b/3");
    assert_text(named("x", file, NULL),
                "x is not in the hostfile, which --host selects from; add it or drop one");
    assert_text(named("me@a,you@a", NULL, NULL), "a is given two users, me and you; keep one");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_are_read_as_written),
        cmocka_unit_test(files_are_read_as_saved),
        cmocka_unit_test(errors_give_the_line_the_token_and_the_fix),
        cmocka_unit_test(utf16_is_named),
        cmocka_unit_test(schedulers_give_hosts_and_slots),
        cmocka_unit_test(a_broken_allocation_is_refused),
        cmocka_unit_test(mentions_add_up),
        cmocka_unit_test(inner_lists_select_from_outer_ones),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
