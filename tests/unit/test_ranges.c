#include "tests/unit/mapper_support.h"

#include "util/limits.h"
#include "util/ranges.h"

TEST(numbers_keep_their_order)
{
    struct ints numbers = {0};
    struct error err;

    assert_done(ranges_parse("8,0-3,4,10-10,9", 11, &numbers, &err), &err);
    assert_int_equal(numbers.count, 8);
    assert_text(ranges_format(numbers.items, numbers.count), "8,0-4,10,9");
    assert_text(ranges_format(NULL, 0), "");
    free(numbers.items);
}

TEST(bad_numbers_are_refused)
{
    const char *bad[] = {"", "1,", ",1", "1-", "-1", "3-1", "1 2", "x", "16", "0-99999999999"};

    for (int i = 0; i < COUNT_OF(bad); i++) {
        struct ints numbers = {0};
        struct error err;

        assert_int_equal(ranges_parse(bad[i], 16, &numbers, &err), -1);
        assert_says(&err, bad[i]);
        free(numbers.items);
    }
}

TEST(names_expand_and_fold)
{
    const char *cases[][2] = {
        {"n[08-11,20],login", "n08 n09 n10 n11 n20 login"},
        {"n[9-10].east,n[1,01]", "n9.east n10.east n1 n01"},
        {"r1n[1-2],10.0.0.[3-4]", "r1n1 r1n2 10.0.0.3 10.0.0.4"},
    };

    for (int i = 0; i < COUNT_OF(cases); i++) {
        struct strv names = {0};
        struct error err;

        assert_done(hostnames_expand(cases[i][0], &names, &err), &err);
        assert_text(strv_join(&names, " "), cases[i][1]);
        assert_text(hostnames_fold(names.items, names.count), cases[i][0]);
        strv_clear(&names);
    }
}

TEST(folding_loses_nothing)
{
    const char *pieces[] = {"n", "0", "1", "2", "9", "10", "999999999", ".", "-"};
    uint64_t seed = 1;

    for (int round = 0; round < 5000; round++) {
        struct strv names = {0}, again = {0};
        struct error err;

        for (int count = 1 + draw(&seed, 6); count > 0; count--) {
            const char *first = pieces[draw(&seed, 2)], *second = pieces[draw(&seed, 7)];

            strv_take(&names, xasprintf("%s%s%s", first, second, pieces[draw(&seed, 9)]));
        }
        char *folded = hostnames_fold(names.items, names.count), *plain = strv_join(&names, ",");
        assert_done(hostnames_expand(folded, &again, &err), &err);
        assert_text(strv_join(&again, ","), plain);
        free(folded);
        free(plain);
        strv_clear(&names);
        strv_clear(&again);
    }
}

TEST(bad_and_huge_ranges_make_no_names)
{
    const char *bad[] = {"n[1-999999999]", "n[1-999][1-999]", "n[", "n]", "n[]", "n[2-1]", "n[a]"};

    for (int i = 0; i < COUNT_OF(bad); i++) {
        struct strv names = {0};
        struct error err;

        assert_int_equal(hostnames_expand(bad[i], &names, &err), -1);
        assert_says(&err, bad[i]);
        assert_int_equal(names.count, 0);
    }
}

TEST(a_name_has_a_longest_length)
{
    char *pattern = xasprintf("%0*d[9-10]", LIMIT_HOST_NAME - 1, 0);
    struct strv names = {0};
    struct error err;

    assert_int_equal(hostnames_expand(pattern, &names, &err), -1);
    assert_int_equal(names.count, 1);
    strv_clear(&names);
    free(pattern);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_keep_their_order),
        cmocka_unit_test(bad_numbers_are_refused),
        cmocka_unit_test(names_expand_and_fold),
        cmocka_unit_test(folding_loses_nothing),
        cmocka_unit_test(bad_and_huge_ranges_make_no_names),
        cmocka_unit_test(a_name_has_a_longest_length),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
