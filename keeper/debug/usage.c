#include "keeper/debug/usage.h"

#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "keeper/debug/programs.h"
#include "keeper/os/processes.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/os/clock.h"
#include "util/os/events.h"

/* The looks at a new job come quickly, so that a short one is seen too. */
static const double FIRST_PAUSE = 0.1, PAUSE_GROWTH = 1.5, LONGEST_PAUSE = 1,
                    SECONDS_FOR_REPLY = 0.5;

enum {
    PAUSE_PER_LOOK = 50, /* as a multiple of a look's own time, which bounds its share of a CPU */
    CROWDED_SHARE = 4, /* a rank is crowded if one look in so many finds it so, and at least two */
    CPU_SET_BYTES = LIMIT_CPUS / CHAR_BIT,
};

struct usage_meter {
    struct local_run *run;
    struct event *timer;
    double pause;
    struct ints requests; /* the ids of those that the next look answers */
};

/* The processes below the keeper at one moment. */
struct process_tree {
    struct process *processes;
    struct local_rank **owners; /* of each; NULL for one that is no rank's */
    int count;
    double time;
};

/* A rank's orphans become the keeper's children, but mostly stay in the rank's process group. */
static struct local_rank *find_owner(const struct local_run *run, const struct process_tree *tree,
                                     int index)
{
    const struct process *process = &tree->processes[index];
    struct local_rank *owner = local_run_rank(run, process->pid);

    for (int i = index - 1; owner == NULL && i >= 0; i--)
        if (tree->processes[i].pid == process->parent)
            return tree->owners[i];
    return owner ? owner : local_run_rank(run, process->group);
}

static struct process_tree read_tree(const struct local_run *run)
{
    struct process_tree tree = {.time = clock_seconds()};

    tree.count = processes_below(&tree.processes);
    tree.owners = xcalloc((size_t)tree.count, sizeof(struct local_rank *));
    for (int i = 0; i < tree.count; i++)
        tree.owners[i] = find_owner(run, &tree, i);
    return tree;
}

/* Adds the CPUs of a process's threads to `cpus`, and returns how many threads those were. */
static int add_thread_cpus(pid_t pid, bool only_running, cpu_set_t *cpus)
{
    CLEANUP(ints_clear) struct ints threads = {0};
    CLEANUP_FREE cpu_set_t *own = xcalloc(1, CPU_SET_BYTES);
    int count = 0;

    process_threads(pid, &threads);
    for (int i = 0; i < threads.count; i++) {
        if ((!only_running || thread_is_running(pid, threads.items[i])) &&
            sched_getaffinity(threads.items[i], CPU_SET_BYTES, own) == 0) {
            CPU_OR_S(CPU_SET_BYTES, cpus, cpus, own);
            count++;
        }
    }
    return count;
}

/* The caller frees the list. */
static char *list_cpus(pid_t pid)
{
    CLEANUP_FREE cpu_set_t *cpus = xcalloc(1, CPU_SET_BYTES);
    CLEANUP(ints_clear) struct ints numbers = {0};

    add_thread_cpus(pid, false, cpus);
    for (int cpu = 0, count = CPU_COUNT_S(CPU_SET_BYTES, cpus); numbers.count < count; cpu++)
        if (CPU_ISSET_S(cpu, CPU_SET_BYTES, cpus))
            *APPEND(numbers.items, numbers.count) = cpu;
    return ranges_format(numbers.items, numbers.count);
}

static int percent(double part, double whole)
{
    return whole > 0 ? (int)MIN(100 * part / whole + 0.5, INT_MAX) : 0;
}

/* Forked processes share most of their pages, so all but the largest count only their private ones.
 * That also spares the largest the slow walk that finds those. */
static long resident_kib(const struct local_rank *rank, const struct process_tree *tree)
{
    const struct process *largest = NULL;
    long total = 0;

    for (int i = 0; i < tree->count; i++)
        if (tree->owners[i] == rank &&
            (largest == NULL || tree->processes[i].resident_pages > largest->resident_pages))
            largest = &tree->processes[i];
    for (int i = 0; i < tree->count; i++)
        if (tree->owners[i] == rank)
            total += &tree->processes[i] == largest
                         ? largest->resident_pages * (getpagesize() / 1024)
                         : process_private_kib(tree->processes[i].pid);
    return total;
}

/* A thread counts as busy if it is running or waiting for a CPU at two looks in a row. */
static struct rank_usage look_at_rank(struct local_rank *rank, const struct process_tree *tree)
{
    struct rank_meter *meter = &rank->meter;
    struct rank_usage usage = {.who = local_rank_sender(rank)};
    CLEANUP_FREE cpu_set_t *cpus = xcalloc(1, CPU_SET_BYTES);
    unsigned long ticks = 0;
    int running = 0;

    for (int i = 0; i < tree->count; i++) {
        const struct process *process = &tree->processes[i];

        if (tree->owners[i] != rank)
            continue;
        ticks += process->all_ticks;
        usage.threads += process->threads;
        usage.is_stopped |= process->state == 'T' || process->state == 't';
        running += add_thread_cpus(process->pid, true, cpus);
    }
    usage.cpu_percent = percent((double)(ticks - MIN(ticks, meter->ticks)),
                                (tree->time - meter->looked_at) * (double)sysconf(_SC_CLK_TCK));
    usage.memory_kib = (int)MIN(resident_kib(rank, tree), INT_MAX);
    usage.busy_threads = MIN(running, meter->running);
    usage.busy_cpus = CPU_COUNT_S(CPU_SET_BYTES, cpus);
    meter->looked_at = tree->time;
    meter->ticks = ticks;
    meter->running = running;
    return usage;
}

static void add_to_total(struct rank_meter *meter, const struct rank_usage *usage)
{
    struct total_usage *total = &meter->total;
    bool is_crowded = usage->busy_threads > usage->busy_cpus;

    meter->looks++;
    meter->crowded_looks += is_crowded;
    total->peak_kib = MAX(total->peak_kib, usage->memory_kib);
    if (is_crowded && usage->busy_threads > total->busy_threads) {
        total->busy_threads = usage->busy_threads;
        total->busy_cpus = usage->busy_cpus;
    }
}

/* `reply` may be NULL. The caller frees its ranks and their lists of CPUs. */
static void look(struct local_run *run, struct usage_reply *reply)
{
    struct process_tree tree = read_tree(run);

    for (int i = 0; i < tree.count; i++) {
        struct local_rank *rank = tree.owners[i];

        if (rank == NULL || rank->pid != tree.processes[i].pid)
            continue;
        struct rank_usage usage = look_at_rank(rank, &tree);

        if (run->spec->reports_usage)
            add_to_total(&rank->meter, &usage);
        if (reply) {
            usage.pid = program_of_rank(rank->pid, tree.processes, tree.count);
            usage.cpus = list_cpus(usage.pid);
            *APPEND(reply->ranks, reply->rank_count) = usage;
        }
    }
    free(tree.processes);
    free(tree.owners);
}

static void on_timer(int fd, short what, void *owner)
{
    struct usage_meter *meter = owner;
    struct message reply = message_reply(MSG_USAGE, 0);
    double start = clock_seconds();

    (void)fd, (void)what;
    look(meter->run, meter->requests.count ? &reply.usage : NULL);
    for (int i = 0; i < meter->requests.count; i++) {
        reply.id = meter->requests.items[i];
        uplink_send(meter->run->uplink, &reply);
    }
    meter->requests.count = 0;
    for (int i = 0; i < reply.usage.rank_count; i++)
        free((char *)reply.usage.ranks[i].cpus);
    free(reply.usage.ranks);
    meter->pause = MIN(meter->pause * PAUSE_GROWTH, LONGEST_PAUSE);
    if (meter->run->spec->reports_usage && meter->run->living.count)
        timer_start(meter->timer, MAX(meter->pause, PAUSE_PER_LOOK * (clock_seconds() - start)));
}

struct usage_meter *usage_meter_create(struct local_run *run)
{
    struct usage_meter *meter = xcalloc(1, sizeof *meter);

    meter->run = run;
    meter->timer = timer_new(run->base, on_timer, meter);
    return meter;
}

void usage_meter_free(struct usage_meter *meter)
{
    if (meter == NULL)
        return;
    event_free(meter->timer);
    free(meter->requests.items);
    free(meter);
}

/* CPU use is the difference between two looks. A request that comes between them shares both. */
void usage_meter_take_request(struct usage_meter *meter, int id)
{
    if (meter->requests.count == 0) {
        look(meter->run, NULL);
        timer_start(meter->timer, SECONDS_FOR_REPLY);
    }
    *APPEND(meter->requests.items, meter->requests.count) = id;
}

/* A timer that is about to fire is left alone, or a stream of spawns would put it off for ever. */
void usage_meter_watch(struct usage_meter *meter)
{
    bool is_soon = meter->pause == FIRST_PAUSE || meter->requests.count > 0;

    meter->pause = FIRST_PAUSE;
    if (!is_soon)
        timer_start(meter->timer, FIRST_PAUSE);
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

/* The kernel's totals miss the children that the rank did not reap, and its peak is that of the
 * largest single process. The looks make up for both as far as they can. */
void usage_total_up(struct local_rank *rank, const struct rusage *used)
{
    struct rank_meter *meter = &rank->meter;
    struct total_usage *total = &meter->total;
    double seconds = clock_seconds() - meter->started_at;
    double seen = (double)meter->ticks / (double)sysconf(_SC_CLK_TCK);

    total->centiseconds = (int)MIN(seconds * 100 + 0.5, INT_MAX);
    total->cpu_percent =
        percent(MAX(seen, seconds_of(used->ru_utime) + seconds_of(used->ru_stime)), seconds);
    total->peak_kib = (int)MIN(MAX(total->peak_kib, used->ru_maxrss), INT_MAX);
    if (meter->crowded_looks < 2 || meter->crowded_looks * CROWDED_SHARE < meter->looks)
        total->busy_threads = total->busy_cpus = 0;
}
