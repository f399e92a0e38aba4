#include "hnp/report/timing.h"

#include "hnp/core/output.h"

static void print_stage(FILE *out, const char *name, double seconds)
{
    fprintf(out, "  %-10s %9.1f ms\n", name, seconds * 1e3);
}

void timing_report(struct run *run)
{
    /* Each stage is named at the milestone that ends it. */
    static const char *const stages[MILESTONE_COUNT] = {
        [AT_HOSTS_UP] = "connect",
        [AT_MAPPED] = "map",
        [AT_STARTED] = "start",
        [AT_EXITED] = "run",
    };
    const struct head_io *io = &run->head->io;
    double last = run->times[AT_SUBMIT], now = io->now(io->context);
    struct text text;
    FILE *out = text_open(&text);

    fputs("muster: timing\n", out);
    for (int i = AT_HOSTS_UP; i < MILESTONE_COUNT; i++) {
        if (run->times[i] >= last) {
            print_stage(out, stages[i], run->times[i] - last);
            last = run->times[i];
        }
    }
    print_stage(out, "tear-down", now - last);
    print_stage(out, "total", now - run->times[AT_SUBMIT]);
    fprintf(out, "  plan bytes %9ld\n  all bytes  %9ld\n", run->plan_bytes, run->sent_bytes);
    run_print(run, FRAME_STDERR, &text);
}
