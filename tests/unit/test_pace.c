/* The window of a transfer, on made-up lines that carry one piece after another. */
#include <sys/param.h>

#include "tests/unit/mapper_support.h"

#include "hnp/base/pace.h"

enum {
    PIECE = 128 << 10,
    PIECES = 4000
};

struct outcome {
    double share; /* of the line's rate */
    double longest_wait;
};

static struct outcome transfer(double mbits, double round_trip)
{
    CLEANUP_FREE double *confirmed_at = xcalloc(PIECES, sizeof(double));
    double seconds_a_piece = PIECE * 8 / (mbits * 1e6), now = 1, busy_until = now, longest = 0;
    struct pace pace = {0};

    for (int sent = 0, confirmed = 0; confirmed < PIECES; confirmed++) {
        for (; sent < PIECES && (long)(sent - confirmed) * PIECE < pace_window(&pace); sent++) {
            busy_until = MAX(busy_until, now) + seconds_a_piece;
            confirmed_at[sent] = busy_until + round_trip;
            longest = MAX(longest, busy_until - now);
        }
        now = confirmed_at[confirmed];
        pace_note_arrival(&pace, now, PIECE);
    }
    return (struct outcome){PIECES * seconds_a_piece / (now - 1), longest};
}

TEST(a_line_is_kept_full_and_its_queue_short)
{
    static const double lines[][2] = {
        {10, 0.03}, {50, 0.03}, {50, 0.15}, {1000, 0.03}, {1e4, 1e-3}};

    for (int i = 0; i < COUNT_OF(lines); i++) {
        struct outcome outcome = transfer(lines[i][0], lines[i][1]);

        assert_true(outcome.share > 0.9);
        assert_true(outcome.longest_wait < (lines[i][0] < 50 ? 1 : 0.4));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_line_is_kept_full_and_its_queue_short)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
