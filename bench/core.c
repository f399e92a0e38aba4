/* core HOSTS [CASE [OPTION...]]: drives the real HNP core through a launch, a fence, a round of
 * heartbeats and the exits, with made-up hosts of one rank each. Every event gets a turn of its
 * own, which is the worst case. Prints each phase's CPU milliseconds, and then the peak of memory
 * in KiB. The options are muster's. CASE adds to the launch:
 *
 *     plain      nothing
 *     programs   a program of its own for each host
 *     files      a file that every host lacks
 *     stacks     a dump of all stacks */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include <time.h>

#include "hnp/base/task.h"
#include "hnp/run/run.h"
#include "hnp/server/session.h"
#include "util/version.h"

static const double LINK_TIMEOUT = 60;

struct link {
    struct simulation *simulation;
    const struct link_handler *handler;
    void *owner;
    int last_id;               /* of a request */
    uint32_t files;            /* the id of the last stream of files */
    int asked[MSG_TYPE_COUNT]; /* how often each has come */
};

struct simulation {
    struct hnp *hnp;
    double now;
    struct link *links;
    int count;
    char *topology;
    struct request *run;
    struct task *task; /* started, and not yet performed */
    int status;        /* -1 until the end */
};

static double now(void *simulation)
{
    return ((struct simulation *)simulation)->now;
}

static void ignore_wake(void *simulation)
{
    (void)simulation;
}

static struct link *open_link(void *context, const struct link_target *target,
                              const struct link_handler *handler, void *owner)
{
    struct simulation *simulation = context;
    struct link *link = &simulation->links[simulation->count++];

    (void)target;
    *link = (struct link){.simulation = simulation, .handler = handler, .owner = owner};
    return link;
}

/* Reads only the type and id, since decoding is a daemon's work. */
static void hear(struct link *link, const struct frame *frame)
{
    struct packet packet;

    if (frame->kind == FRAME_FILES && packet_from_frame(frame, &packet, &(struct error){0}) == 0)
        link->files = packet.stream;
    if (frame->kind != FRAME_MESSAGE)
        return;
    const char *name = frame->head.start + strlen("{\"type\":\""), *rest = strchr(name, '"');

    if (starts_with(rest, "\",\"id\":"))
        link->last_id = (int)strtol(rest + strlen("\",\"id\":"), NULL, 10);
    for (int type = 0; type < MSG_TYPE_COUNT; type++)
        if (starts_with(name, message_name(type)) && name[strlen(message_name(type))] == '"')
            link->asked[type]++;
}

static void close_link(struct link *link)
{
    link->handler = NULL;
}

static double last_heard(const struct link *link)
{
    return link->simulation->now;
}

static const char *kind(const struct link *link)
{
    (void)link;
    return "made-up";
}

static const char *no_error(struct link *link)
{
    (void)link;
    return NULL;
}

static bool is_here(const struct link_target *target)
{
    (void)target;
    return false;
}

static void tell(void *simulation, const struct frame *frame)
{
    (void)simulation, (void)frame;
}

static void finish(void *simulation, int status)
{
    ((struct simulation *)simulation)->status = status;
}

static int start_task(void *context, struct task *task, struct error *err)
{
    struct simulation *simulation = context;

    if (simulation->task)
        return fail(err, "two tasks at once");
    simulation->task = task;
    return 0;
}

static void advance(struct simulation *simulation)
{
    hnp_advance(simulation->hnp);
    for (struct task *task; (task = simulation->task); hnp_advance(simulation->hnp)) {
        simulation->task = NULL;
        task->perform(task);
        task_done(task, &simulation->hnp->context);
    }
}

static void send_frame(struct link *link, const struct frame *frame)
{
    if (link->handler == NULL)
        errx(1, "a link was closed too soon");
    link->handler->frame(link->owner, frame);
    advance(link->simulation);
}

static void say(struct link *link, int run, struct message message)
{
    struct frame frame;
    char *json = message_to_frame(&message, run, &frame);

    send_frame(link, &frame);
    free(json);
}

static void expect(const struct simulation *simulation, enum message_type type)
{
    for (int i = 0; i < simulation->count; i++)
        if (simulation->links[i].asked[type] == 0)
            errx(1, "host %d got no %s", i, message_name(type));
}

static void say_rank(struct simulation *simulation, struct rank_message change)
{
    for (int i = 0; i < simulation->count; i++)
        say(&simulation->links[i], 1,
            (struct message){.type = MSG_RANK, .from = {1, i}, .rank = change});
}

static void answer_all(struct simulation *simulation, struct message reply)
{
    expect(simulation, reply.type);
    reply.is_reply = true;
    for (int i = 0; i < simulation->count; i++) {
        reply.id = simulation->links[i].last_id;
        say(&simulation->links[i], 1, reply);
    }
}

static void store_files(struct simulation *simulation)
{
    answer_all(simulation, (struct message){MSG_DIRECTORY, .data = {"\1", 1}});
    for (int i = 0; i < simulation->count; i++) {
        struct packet_head head;
        struct frame frame = packet_to_frame(
            &(struct packet){PACKET_CLOSE, FRAME_FILES, .stream = simulation->links[i].files},
            &head);

        frame.run = 1;
        send_frame(&simulation->links[i], &frame);
    }
}

static void dump_stacks(struct simulation *simulation)
{
    struct run_spec spec = {.target = run_of(simulation->run)->id};

    hnp_submit(simulation->hnp, &(struct submission){REQUEST_STACKS, &spec, "stacks", simulation});
    advance(simulation);
    answer_all(simulation, (struct message){.type = MSG_STACKS});
    if (simulation->status != 0)
        errx(1, "the dump's status is %d", simulation->status);
    simulation->status = -1;
}

static void launch(struct simulation *simulation, const char *scenario)
{
    advance(simulation);
    for (int i = 0; i < simulation->count; i++) {
        char machine[16];

        snprintf(machine, sizeof machine, "%d", i);
        say(&simulation->links[i], 0,
            (struct message){.type = MSG_HELLO,
                             .hello = {muster_release, 1, machine, "sim", machine, "hash",
                                       .topology = simulation->topology, .network.stack = machine,
                                       .glibc = "2.36"}});
    }
    if (strcmp(scenario, "files") == 0)
        store_files(simulation);
    if (simulation->links[0].asked[MSG_PORTS])
        say(&simulation->links[0], 1,
            (struct message){MSG_PORTS, simulation->links[0].last_id, .is_reply = true,
                             .ports = {1, 2}});
    answer_all(simulation, (struct message){MSG_PLAN, .started.pids = {&(int){2}, 1}});
    if (strcmp(scenario, "stacks") == 0)
        dump_stacks(simulation);
}

static void fence(struct simulation *simulation)
{
    static const char address[100];
    struct collective_message all = {.members = &(struct member){"run@1", EVERY_RANK},
                                     .member_count = 1};

    say_rank(simulation, (struct rank_message){.state = RANK_CONNECTED});
    for (int i = 0; i < simulation->count; i++)
        say(&simulation->links[i], 1,
            (struct message){.type = MSG_COLLECTIVE,
                             .id = 1,
                             .data = {address, sizeof address},
                             .collective = all});
    expect(simulation, MSG_COLLECTIVE);
}

/* The hosts' beats are spread over the interval. */
static void beat(struct simulation *simulation)
{
    for (int i = 0; i < simulation->count; i++) {
        simulation->now += 1.01 * silence_between_beats(LINK_TIMEOUT) / simulation->count;
        say(&simulation->links[i], 0, (struct message){.type = MSG_HEARTBEAT});
    }
    expect(simulation, MSG_HEARTBEAT);
}

static void end(struct simulation *simulation, int code)
{
    say_rank(simulation, (struct rank_message){.state = RANK_FINALIZED});
    say_rank(simulation, (struct rank_message){.state = RANK_EXITED, .code = code});
    expect(simulation, MSG_END);
    for (int i = 0; i < simulation->count; i++)
        say(&simulation->links[i], 1, (struct message){.type = MSG_DONE});
    if (simulation->status != code)
        errx(1, "the run's status is %d", simulation->status);
    hnp_free(simulation->hnp);
}

static struct options *parse(int count, const char *scenario, char **more)
{
    struct invocation invocation = {.cwd = xstrdup("/")};
    struct error why;

    strv_take(&invocation.argv, xasprintf("-H=n[1-%d]", count));
    while (*more)
        strv_add(&invocation.argv, *more++);
    if (strcmp(scenario, "files") == 0)
        strv_add(&invocation.argv, "--preload-files=/etc/hosts");
    for (int i = 0; strcmp(scenario, "programs") == 0 && i < count; i++)
        strv_split(&invocation.argv, i + 1 < count ? "-n 1 program :" : "-n 1", " ");
    strv_add(&invocation.argv, "program");
    struct options *options = options_parse(&invocation, &why);

    if (options == NULL)
        errx(2, "%s", why.text);
    invocation_clear(&invocation);
    return options;
}

static void begin(struct simulation *simulation, const struct options *options)
{
    struct hnp_io io = {.owner = simulation,
                        .now = now,
                        .wake = ignore_wake,
                        .open = open_link,
                        .send = hear,
                        .close = close_link,
                        .last_heard = last_heard,
                        .kind = kind,
                        .reason = kind,
                        .take_slurm_error = no_error,
                        .is_here = is_here,
                        .start_task = start_task,
                        .tell = tell,
                        .finish = finish};
    struct error why;
    struct topology *topology = must_have(topology_from_synthetic("core:8 pu:1", &why));

    simulation->topology = topology_encode(topology);
    topology_free(topology);
    simulation->hnp =
        hnp_create(&io, &(struct hnp_settings){.hostname = "head", .link_timeout = LINK_TIMEOUT});
    simulation->run = hnp_submit(
        simulation->hnp, &(struct submission){REQUEST_RUN, &options->run, "run", simulation});
}

static void print_lap(clock_t *since)
{
    printf("%.1f ", 1e3 * (double)(clock() - *since) / CLOCKS_PER_SEC);
    *since = clock();
}

/* getrusage() would count the program that started us. */
static void print_peak(void)
{
    FILE *status = must_have(fopen("/proc/self/status", "re"));
    char line[256];

    while (fgets(line, sizeof line, status))
        if (starts_with(line, "VmHWM:"))
            printf("%ld\n", strtol(line + strlen("VmHWM:"), NULL, 10));
    fclose(status);
}

int main(int argc, char **argv)
{
    clock_t since = clock();
    int count;

    if (argc < 2 || !parse_int(argv[1], 1, 100000, &count))
        errx(2, "usage: core HOSTS [plain|programs|files|stacks [OPTION...]]");
    const char *scenario = argc > 2 ? argv[2] : "plain";
    struct options *options = parse(count, scenario, argv + (argc > 2 ? 3 : 2));
    struct simulation simulation = {
        .now = 1, .links = xcalloc((size_t)count, sizeof(struct link)), .status = -1};

    begin(&simulation, options);
    launch(&simulation, scenario);
    print_lap(&since);
    fence(&simulation);
    print_lap(&since);
    beat(&simulation);
    print_lap(&since);
    end(&simulation, options->run.keep_going); /* where every rank fails */
    print_lap(&since);
    print_peak();
    options_free(options);
    free(simulation.topology);
    free(simulation.links);
    return 0;
}
