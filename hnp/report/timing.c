#include "hnp/report/timing.h"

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
    struct request *request = &run->request;
    const struct hnp_io *io = &request->context->io;
    double last = request->since, now = io->now(io->owner);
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
    print_stage(out, "total", now - request->since);
    fprintf(out, "  plan bytes %9ld\n  all bytes  %9ld\n", request->keepers.plan_bytes,
            request->keepers.sent_bytes);
    client_print(&request->client, FRAME_STDERR, &text);
}
