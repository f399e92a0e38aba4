#include "tests/unit/mapper_support.h"

#include "mapper/policy/policy.h"
#include "mapper/steps/words.h"

struct words {
    const char *map_by, *rank_by, *bind_to;
};

static int build(struct map_policy *policy, struct words words, struct error *err)
{
    *policy = (struct map_policy){0};
    if ((words.map_by && policy_map_by(policy, words.map_by, "--map-by", err) < 0) ||
        (words.rank_by && policy_rank_by(policy, words.rank_by, "--rank-by", err) < 0) ||
        (words.bind_to && policy_bind_to(policy, words.bind_to, "--bind-to", err) < 0))
        return -1;
    return 0;
}

#define POLICY(...) policy_of((struct words){__VA_ARGS__})

static struct map_policy policy_of(struct words words)
{
    struct map_policy policy;
    struct error err;

    assert_done(build(&policy, words, &err), &err);
    return policy;
}

TEST(words_may_be_shortened_in_any_case)
{
    const char *cases[][2] = {
        {"L3", "l3cache"},
        {"Sockets:sp", "package:SPAN"},
        {"socket:PE=2,span", "package:SPAN"},
        {"PPR:2:n", "ppr:2:node"},
        {"pe-list=4,0-2:ord", "pe-list=4,0-2:ORDERED"},
        {"rankfile:FILE=run:1,a/f:OVERSUBSCRIBE", "rankfile:file=run:1,a/f"},
        {"seq:hwtcpus:file=f", "seq:file=f"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct map_policy policy = POLICY(.map_by = cases[i][0]);

        assert_text(mapping_words(&policy.mapping), cases[i][1]);
        policy_clear(&policy);
    }
}

TEST(bad_words_and_bad_company_are_refused)
{
    const struct {
        struct words words;
        const char *fact;
    } cases[] = {
        {{.map_by = ""}, "is not a mapping"},
        {{.map_by = "ppr:2"}, "ppr:COUNT:OBJECT"},
        {{.map_by = "ppr:0:node"}, "'0'"},
        {{.map_by = "slot:PE=0"}, "'0'"},
        {{.map_by = "slot:PE=2:PE=3"}, "contradicts"},
        {{.map_by = "node:oversubscribe:nooversubscribe"}, "contradicts"},
        {{.map_by = "node:file=f"}, "'file=f'"},
        {{.map_by = "seq:file="}, "name the file"},
        {{.map_by = "pe-list=1-"}, "'1-'"},
        {{.map_by = "hwthread:PE=2"}, "slot:PE=2"},
        {{.map_by = "slot:PE=2", .bind_to = "none"}, "PE=2"},
        {{.map_by = "pe-list=0", .bind_to = "numa"}, "CPU list"},
        {{.map_by = "node", .rank_by = "fill"}, "needs objects"},
        {{.map_by = "ppr:2:node", .rank_by = "span"}, "needs objects"},
        {{.rank_by = "core:fast"}, "'fast'"},
        {{.bind_to = "core:overload:no-overload"}, "contradicts"},
        {{.bind_to = ""}, "is not a binding"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct map_policy policy;
        struct error err;

        assert_true(build(&policy, cases[i].words, &err) < 0 || policy_check(&policy, &err) < 0);
        assert_says(&err, cases[i].fact);
        policy_clear(&policy);
    }
}

TEST(a_second_choice_names_the_first)
{
    struct map_policy policy = {0};
    struct error err;

    assert_done(policy_map_by(&policy, "ppr:2:node", "-N", &err), &err);
    assert_done(policy_map_by(&policy, ":PE=2", "--cpus-per-proc", &err), &err);
    assert_int_equal(policy_map_by(&policy, "node", "--map-by", &err), -1);
    assert_says(&err, "--map-by: -N has already chosen");
    policy_clear(&policy);
}

TEST(the_stronger_policy_wins_a_clash)
{
    struct map_policy policy = POLICY("package:PE=2:OVERSUBSCRIBE", "fill", NULL);
    struct map_policy stronger = POLICY("node", NULL, "none");
    struct error err;

    policy_override(&policy, &stronger);
    assert_done(policy_check(&policy, &err), &err);
    assert_int_equal(policy.mapping.by, MAP_BY_NODE);
    assert_int_equal(policy.ranking.by, RANK_BY_DEFAULT);
    assert_int_equal(policy.cpus_per_rank.value, 0);
    assert_int_equal(policy.oversubscribe.value, 1);
}

TEST(a_spawn_inherits_only_what_suits_any_job)
{
    const struct {
        const char *run;
        enum map_by child;
    } cases[] = {
        {"node", MAP_BY_NODE},
        {"ppr:2:node", MAP_BY_NODE},
        {"ppr:1:numa", MAP_BY_OBJECT},
        {"rankfile:file=f", MAP_BY_DEFAULT},
        {"seq", MAP_BY_DEFAULT},
        {"pe-list=0", MAP_BY_DEFAULT},
        {"node:NOINHERIT", MAP_BY_DEFAULT},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct map_policy run = POLICY(.map_by = cases[i].run), child;
        struct error err;

        policy_for_spawn(&child, &run, NULL);
        policy_clear(&run);
        assert_int_equal(child.mapping.by, cases[i].child);
        assert_done(policy_check(&child, &err), &err);
        policy_clear(&child);
    }
}

/* Each rank's host and CPUs, or the error. */
static char *rankfile(const char *text)
{
    struct map_policy policy = POLICY(.map_by = "rankfile:file=ranks"), copy;
    struct text result;
    struct error err;
    FILE *out = text_open(&result);

    assert_string_equal(policy_wanted_file(&policy), "ranks");
    if (policy_load_file(&policy, text, strlen(text), &err) < 0)
        fputs(err.text, out);
    policy_copy(&copy, &policy);
    policy_clear(&policy);
    for (int i = 0; i < copy.mapping.lines.count; i++)
        fprintf(out, "%s(%s)", copy.mapping.lines.entries[i].name, copy.mapping.cpus.items[i]);
    policy_clear(&copy);
    return text_close(&result);
}

TEST(rankfiles_are_read_as_saved)
{
    assert_text(rankfile("\xef\xbb\xbf# two\r\nRANK 2 = +n1\tSlot = 0:*; 1:0, 2\r\n\r\n"
                         "rank 0=me@a slot=1-2 # x\r\nrank 1=[::1]"),
                "a(1-2)::1()+n1(0:*;1:0,2)");
}

TEST(rankfile_errors_give_the_line)
{
    const char *cases[][2] = {
        {"", "ranks places no rank"},
        {"rank 0=a\nrank 2=a", "no line for rank 1"},
        {"rank 0=a\nrank 0=b", "ranks:2: rank 0 has a line already"},
        {"0=a slot=1", "ranks:1: '0=a'"},
        {"rank x=a", "'x' is not a rank"},
        {"rank 0=n[1-2]", "is not one host"},
        {"rank 0=-a", "option of ssh"},
        {"rank 0=a core=1", "'core=1'"},
        {"rank 0=a slot=1 2", "unexpected '2'"},
        {"rank 0=a slot=", "'slot='"},
        {"rank 0=a slot=0:1:2", "'slot=0:1:2'"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        char *said = rankfile(cases[i][0]);

        assert_non_null(strstr(said, cases[i][1]));
        free(said);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_may_be_shortened_in_any_case),
        cmocka_unit_test(bad_words_and_bad_company_are_refused),
        cmocka_unit_test(a_second_choice_names_the_first),
        cmocka_unit_test(the_stronger_policy_wins_a_clash),
        cmocka_unit_test(a_spawn_inherits_only_what_suits_any_job),
        cmocka_unit_test(rankfiles_are_read_as_saved),
        cmocka_unit_test(rankfile_errors_give_the_line),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
