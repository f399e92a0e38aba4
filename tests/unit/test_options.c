#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>
#undef fail

#include "cli/files.h"
#include "cli/options.h"
#include "cli/table.h"
#include "util/alloc.h"

#define PARAMETERS "/home/u/.openmpi/mca-params.conf"

/* The words and variables are written as for a shell. */
struct input {
    const char *words, *env;
    const char *path, *text; /* a file */
};

static void split(const char *text, struct strv *words)
{
    struct error err;

    assert_int_equal(split_line(&text, words, &err), 0);
}

static struct options *try_parse(struct input input, struct error *err)
{
    struct invocation invocation = {.cwd = xstrdup("/cwd")};

    split(input.words, &invocation.argv);
    split(input.env ? input.env : "", &invocation.env);
    if (input.path) {
        strv_add(&invocation.files, input.path);
        strv_add(&invocation.files, input.text);
    }
    struct options *options = options_parse(&invocation, err);
    invocation_clear(&invocation);
    return options;
}

/* The result lives until the next call, or the end of the test. */
static const struct options *parse_input(void **state, struct input input)
{
    struct error err = {""};

    options_free(*state);
    *state = try_parse(input, &err);
    assert_string_equal(*state ? "" : err.text, "");
    return must_have(*state);
}

#define PARSE(...) parse_input(state, (struct input){.words = __VA_ARGS__})

static int release(void **state)
{
    options_free(*state);
    return 0;
}

static void assert_list(const struct strv *list, const char *expected)
{
    char *joined = strv_join(list, "|");

    assert_string_equal(joined, expected);
    free(joined);
}

static void spellings_agree(void **state)
{
    static const char *const lines[] = {"-n 3 x",     "-np 3 x", "--np=3 x",
                                        "-NP 3 -- x", "-c=3 x",  "-n 1 --n 3 x"};

    for (int i = 0; i < COUNT_OF(lines); i++) {
        const struct options *options = PARSE(lines[i]);

        assert_int_equal(options->run.request.programs[0].rank_count, 3);
        assert_list(&options->run.programs[0].argv, "x");
    }
    assert_int_equal(PARSE("-N 3 x")->run.request.policy.mapping.per_object, 3);
    assert_int_equal(PARSE("--cpus-per-task 3 x")->run.request.policy.cpus_per_rank.value, 3);
    assert_int_equal(PARSE("-H a x")->mode, MODE_RUN);
    assert_int_equal(PARSE("-help all", .env = "MUSTER_MAP_BY=junk")->mode, MODE_HELP);
}

static void each_name_finds_its_own_row(void **state)
{
    (void)state;
    for (int i = 0; i < option_row_count; i++) {
        struct strv names = {0};

        strv_split(&names, option_rows[i].names ? option_rows[i].names : "", " ");
        for (int j = 0; j < names.count; j++)
            assert_ptr_equal(option_named(names.items[j]), &option_rows[i]);
        strv_clear(&names);
    }
}

static void programs_keep_their_own_settings(void **state)
{
    const struct options *options =
        PARSE("-x A=1 -env B 2 -wdir d -n 1 -H a x -n '' --help : -x C=3 -genv D=4 -n 2 y");

    assert_int_equal(options->run.program_count, 2);
    assert_list(&options->run.programs[0].argv, "x|-n||--help");
    assert_list(&options->run.programs[0].env, "A=1|D=4|B=2");
    assert_list(&options->run.programs[1].env, "A=1|D=4|C=3");
    assert_list(&options->run.run_env, "A=1|D=4");
    assert_string_equal(options->run.programs[0].wdir, "/cwd/d");
    assert_null(options->run.programs[1].wdir);
    assert_int_equal(options->run.request.programs[0].hosts.count, 1);
    assert_int_equal(options->run.request.programs[1].hosts.count, 0);
    options = PARSE("-n 1 x : -env A 1 -x A=2 --gmca a 1 --gpmixmca b 2 --mca c 3 -n 1 y");
    assert_list(&options->run.programs[0].env, "OMPI_MCA_a=1|PMIX_MCA_b=2");
    assert_list(&options->run.programs[1].env, "OMPI_MCA_a=1|PMIX_MCA_b=2|A=2|OMPI_MCA_c=3|A=1");
}

static void variables_travel_as_asked(void **state)
{
    const char *env = "HOME=/nowhere PATH=/bin AB=1 AC=2";
    const struct options *options = PARSE("-x HOME -x 'A*' -x UNSET x", .env = env);

    assert_list(&options->run.inherited, "PATH=/bin|AB=1|AC=2");
    assert_list(&options->run.run_env, "HOME=/nowhere|AB=1|AC=2");
    options = PARSE("-genvlist AC x", .env = env);
    assert_list(&options->run.inherited, "");
    assert_list(&options->run.programs[0].env, "AC=2");
    options = PARSE("-n 1 x : -n 1 -envlist AB y", .env = env);
    assert_list(&options->run.programs[0].env, "");
    assert_list(&options->run.programs[1].env, "AB|AC|AB=1");
    options = PARSE("-x A=2 --mca mca_base_env_list 'A=1;AB' --mca pml ob1 x", .env = env);
    assert_list(&options->run.run_env, "A=1|AB=1|A=2|OMPI_MCA_pml=ob1");
    assert_list(&PARSE("-x '*' x", .env = "'' =a=b bare A=1")->run.run_env, "A=1");
}

static void stronger_sources_win(void **state)
{
    static const struct {
        const char *words, *env, *winner;
    } cases[] = {
        {"--launch-agent option --mca plm_rsh_agent key x", "MUSTER_LAUNCH_AGENT=ours", "option"},
        {"--mca plm_rsh_agent early --prtemca plm_ssh_agent key x", "MUSTER_LAUNCH_AGENT=o", "key"},
        {"x", "OMPI_MCA_plm_rsh_agent=peer MUSTER_LAUNCH_AGENT=ours", "ours"},
        {"x", "PRTE_MCA_plm_ssh_agent=peer MUSTER_LAUNCH_AGENT=", "peer"},
        {"x", "HYDRA_LAUNCHER_EXEC='two words'", "two|words"},
        {"x", "", "file"},
        {"--launcher local x", "", ""},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *env = xasprintf("HOME=/home/u %s", cases[i].env);

        assert_list(
            &PARSE(cases[i].words, env, PARAMETERS, "plm_rsh_agent = file : rsh")->links.agent,
            cases[i].winner);
        free(env);
    }
    assert_true(PARSE("--timeout 2.5 x", .env = "MPIEXEC_TIMEOUT=junk")->run.timeout == 2.5);
    assert_true(PARSE("x", .env = "OMPI_MCA_orte_abort_on_non_zero_status=0")->run.keep_going);
    assert_false(PARSE("-mca orte_abort_on_non_zero_status 1 x",
                       .env = "OMPI_MCA_orte_abort_on_non_zero_status=0")
                     ->run.keep_going);
}

static void policies_merge_across_sources(void **state)
{
    const char *env = "MUSTER_MAP_BY=node OMPI_MCA_hwloc_base_binding_policy=none "
                      "OMPI_MCA_rmaps_base_oversubscribe=true";
    const struct map_policy *policy =
        &PARSE("-N 2 --nooversubscribe x", .env = env)->run.request.policy;

    assert_int_equal(policy->mapping.by, MAP_BY_PPR);
    assert_int_equal(policy->oversubscribe.value, 0);
    assert_int_equal(policy->binding.to, BIND_TO_NONE);
    assert_string_equal(policy->binding.origin.text, "OMPI_MCA_hwloc_base_binding_policy");
    policy = &PARSE("-rf a:b x", env, "a:b", "rank 0=a slot=0\n")->run.request.policy;
    assert_int_equal(policy->mapping.lines.count, 1);
}

static void parameter_file_is_weaker_than_the_environment(void **state)
{
    const struct options *options =
        PARSE("x", "HOME=/home/u OMPI_MCA_pml=ucx", PARAMETERS,
              "\xef\xbb\xbf"
              "btl = \"^openib\" \r\n# pml = cm\r\tpml=ob1\r\nplm_rsh_num_concurrent = 7");

    assert_list(&options->run.inherited, "OMPI_MCA_pml=ucx|OMPI_MCA_btl=^openib");
    assert_int_equal(options->links.most_connecting, 7);
}

static void default_hosts_yield(void **state)
{
    const char *env = "HYDRA_HOST_FILE=h SLURM_JOB_ID=1 SLURM_JOB_NODELIST=s[1-3] "
                      "SLURM_TASKS_PER_NODE=2,2,2 SLURM_JOB_CPUS_PER_NODE=2,2,2";
    const struct map_request *request = &PARSE("x", env, "h", "a:2\nb\n")->run.request;

    assert_int_equal(request->hostfile.count, 2);
    assert_int_equal(request->hostfile.entries[1].syntax, HOSTS_HYDRA_FILE);
    assert_int_equal(request->allocation.count, 3);
    assert_int_equal(PARSE("-H c x", .env = env)->run.request.hostfile.count, 0);
    request = &PARSE("--cluster lab x", .env = env)->run.request;
    assert_int_equal(request->hostfile.count + request->allocation.count, 0);
    assert_int_equal(PARSE("--cluster lab --add-host c", .env = env)->run.request.hostfile.count,
                     1);
}

static void application_files_read_like_command_lines(void **state)
{
    const struct options *options =
        PARSE("-n 4 -x A=1 --app f", "", "f",
              "\xef\xbb\xbf# first\r\n\r\n-ppn 2\r\n-n 1 x 'a b' \"\" c\\ d#e \\\r\n f # no\r\n"
              "// second\r-x B=2 y : -n 3 z :");

    assert_int_equal(options->run.program_count, 3);
    assert_list(&options->run.programs[0].argv, "x|a b||c d#e|f");
    assert_list(&options->run.programs[1].env, "A=1|B=2");
    assert_list(&options->run.programs[2].env, "A=1");
    assert_int_equal(options->run.request.programs[1].rank_count, 4);
    assert_int_equal(options->run.request.policy.per_host.value, 2);
}

static void application_files_have_comments_and_unseen_blanks(void **state)
{
    const struct options *options = PARSE("--app f", "", "f",
                                          "// C:\\\n-n 1 x // it's \\\n\xc2\xa0\n \xc2\xa0//it's\n"
                                          "\xef\xbb\xbf-n\xc2\xa0"
                                          "2 y //host/a '//' 'a\xc2\xa0' //");

    assert_int_equal(options->run.program_count, 2);
    assert_list(&options->run.programs[0].argv, "x");
    assert_list(&options->run.programs[1].argv, "y|//host/a|//|a\xc2\xa0");
    assert_int_equal(options->run.request.programs[1].rank_count, 2);
}

/* Takes `words`. */
static void assert_refused(char *words, const char *fact)
{
    struct error err = {""};

    if (try_parse((struct input){.words = words}, &err) || !strstr(err.text, fact))
        assert_string_equal(words, err.text);
    free(words);
}

static void no_option_takes_the_next_for_its_value(void **state)
{
    (void)state;
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        if (row->value == NULL || row->value[0] == '[' || row == option_named("launch-args"))
            continue;
        int size = (int)strcspn(row->names, " ");

        assert_refused(xasprintf("--%.*s -H n1 x", size, row->names), "lacks a value before -H");
        assert_refused(xasprintf("--%.*s --new x", size, row->names), "before --new");
        assert_refused(xasprintf("--%.*s -- x", size, row->names), "before --;");
        if (strcmp(row->value, "KEY VALUE") == 0)
            assert_refused(xasprintf("--%.*s btl -n 2 x", size, row->names), "before -n");
    }
}

static void no_count_or_time_is_negative(void **state)
{
    (void)state;
    for (const struct option_row *row = option_rows; row < option_rows + option_row_count; row++) {
        const char *value = row->value ? row->value : "";
        bool is_limit = row == option_named("timeout") || row == option_named("link-timeout") ||
                        row == option_named("stall-timeout");

        if ((value[0] == 'N' && strcspn(value, "|:") == 1) || starts_with(value, "RANK") ||
            strcmp(value, "SECONDS") == 0 || strcmp(value, "MIB") == 0)
            assert_refused(xasprintf("--%.*s %d x", (int)strcspn(row->names, " "), row->names,
                                     is_limit ? -2 : -1),
                           is_limit             ? "-2"
                           : strchr(value, ':') ? "COUNT"
                                                : "-1");
    }
}

static void some_values_begin_with_a_dash(void **state)
{
    assert_list(&PARSE("--mca a -1 --env B -b -genv C -n x")->run.programs[0].env,
                "OMPI_MCA_a=-1|C=-n|B=-b");
    assert_list(&PARSE("--launch-args -v x")->links.agent_args, "-v");
    assert_list(&PARSE("--mca plm_rsh_args -x x")->links.agent_args, "-x");
    assert_string_equal(PARSE("--collect=-H x")->run.collect, "/cwd/-H");
    assert_string_equal(PARSE("-prepend-pattern '--> ' x")->run.output.tag_pattern, "--> ");
    assert_true(PARSE("x", .env = "MPIEXEC_TIMEOUT=-1")->run.timeout == 0);
    assert_true(PARSE("--link-timeout -1 x")->link_timeout == 0);
    assert_int_equal(PARSE("--stacks -v")->mode, MODE_STACKS);
    assert_true(PARSE("--debug 1 -v")->run.verbose);
}

static void modes_gather_their_hosts(void **state)
{
    const struct options *options = PARSE("--start -H a,b", .env = "MUSTER_CLUSTER=lab");

    assert_int_equal(options->mode, MODE_START);
    assert_string_equal(options->cluster, "lab");
    assert_int_equal(options->run.request.hosts.count, 2);
    assert_int_equal(options->run.program_count, 0);
    assert_null(PARSE("--check -H a x", .env = "MUSTER_CLUSTER=lab")->cluster);
    assert_null(
        PARSE("--dry-run --topology 'core:2 pu:1' x", .env = "MUSTER_CLUSTER=lab")->cluster);
    assert_true(PARSE("--status --json", .env = "MUSTER_MAP_BY=junk")->json);
}

static void refusals_name_the_cause(void **state)
{
    static const struct {
        struct input input;
        const char *fact;
    } cases[] = {
        {{.words = ""}, "no program"},
        {{.words = "''"}, "empty"},
        {{.words = "--hostfiel f x"}, "mean --hostfile?"},
        {{.words = "-hostfiel f x"}, "mean --hostfile?"},
        {{.words = "--oversub x"}, "mean --oversubscribe?"},
        {{.words = "-N2 x"}, "mean -N 2,"},
        {{.words = "-Ha,b x"}, "mean -H a,b,"},
        {{.words = "-xFOO=1 x"}, "mean -x FOO=1,"},
        {{.words = "-nolocl x"}, "mean --nolocal?"},
        {{.words = "--synchronize x"}, "--synchronize; muster --help"},
        {{.words = "--gpus-per-node 1 x"}, "-node; muster --help"},
        {{.words = "--ntasks 2 x"}, "use -n"},
        {{.words = "- x"}, "unknown option"},
        {{.words = "--topology junk x"}, "numa:1 core:12"},
        {{.words = "-n"}, "-n lacks a value"},
        {{.words = "-genv A"}, "NAME VALUE"},
        {{.words = "--tag-output=1 x"}, "takes no value"},
        {{.words = "-n -1 x"}, "not a count"},
        {{.words = "-n 2000000000 x"}, "limit"},
        {{.words = "-n 4000000 x : -n 4000000 x"}, "limit"},
        {{.words = "-H n[1-999999999] x"}, "100000"},
        {{.words = "-n 1 -H a[1-60000] x : -n 1 -H b[1-60000] x"}, "limit"},
        {{.words = "--hostfile /dev/zero x"}, "NUL"},
        {{.words = "--hostfile / x"}, "directory"},
        {{.words = "-f missing x"}, "cannot read missing"},
        {{.words = "x :"}, "after a ':'"},
        {{.words = "-n 1 tr : _"}, "':' begins another program; --one-program"},
        {{.words = "tr : _"}, "':' begins another program; --one-program"},
        {{.words = "-n 1 x : --json y"}, "':' begins another program; --one-program"},
        {{.words = ": x"}, "before a ':'"},
        {{.words = "-x =1 x"}, "no name"},
        {{.words = "--mca a=b x y"}, "two words"},
        {{.words = "--timeout nan x"}, "seconds"},
        {{.words = "--pmi 3 x"}, "pmix"},
        {{.words = "-prepend-pattern %h x"}, "'%h'"},
        {{.words = "--topology 'core:1 pu:1' x"}, "--dry-run"},
        {{.words = "--cluster ../x --stop"}, "cannot name"},
        {{.words = "--stop"}, "--cluster"},
        {{.words = "--cluster a"}, "--start"},
        {{.words = "--cluster a --stop -H n1"}, "whole cluster"},
        {{.words = "--cluster a --remove-host n1 -H n2"}, "its own list"},
        {{.words = "--cluster a --remove-host n1 -hosts n2"}, "its own list"},
        {{.words = "--cluster a --start --stop"}, "with --start"},
        {{.words = "--cluster a --start x"}, "no program"},
        {{.words = "x", .env = "MUSTER_OVERSUBSCRIBE=maybe"}, "MUSTER_OVERSUBSCRIBE"},
        {{"--app f", "", "f", "x\n\n-n 1 'y\n"}, "f:3:"},
        {{"--app f", "", "f", "-n 1 x\r\ry\r"}, "f:3: the program 'y' has no rank count"},
        {{"--app f", "", "f", "x\r\n-n 2\r\n\r\n"}, "f:2: a program is missing"},
        {{"--app f", "", "f", "--app f\n"}, "command line"},
        {{"--app f", "", "f", "# nothing\n"}, "program is missing"},
        {{"--app f x", "", "f", "y\n"}, "move 'x'"},
    };

    (void)state;
    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct error err = {""};

        assert_null(try_parse(cases[i].input, &err));
        if (!strstr(err.text, cases[i].fact))
            assert_string_equal(err.text, cases[i].fact);
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, release)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(spellings_agree),
        TEST(each_name_finds_its_own_row),
        TEST(programs_keep_their_own_settings),
        TEST(variables_travel_as_asked),
        TEST(stronger_sources_win),
        TEST(policies_merge_across_sources),
        TEST(parameter_file_is_weaker_than_the_environment),
        TEST(default_hosts_yield),
        TEST(application_files_read_like_command_lines),
        TEST(application_files_have_comments_and_unseen_blanks),
        TEST(no_option_takes_the_next_for_its_value),
        TEST(no_count_or_time_is_negative),
        TEST(some_values_begin_with_a_dash),
        TEST(modes_gather_their_hosts),
        TEST(refusals_name_the_cause),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
