#include "keeper/start/strays.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "keeper/os/mpi_process.h"
#include "keeper/os/processes.h"
#include "keeper/os/signals.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"

/* Seconds between scans. The pause is shortest after a signal and then grows, so that the timer
 * alone finds strays on a host where no signal comes. */
static const double SHORTEST_PAUSE = 0.001, FIRST_PAUSE = 0.05, LONGEST_PAUSE = 2, GROWTH = 1.5;

/* Any program on the host can cause the signal, so two limits keep scans cheap. After a scan, the
 * keeper waits DELAY_PER_PROCESS for each process that it saw. And once scans have used CPU_RESERVE
 * seconds, they get only CPU_SHARE of the time. That share alone would space them further apart
 * than a short MPI program lives. */
static const double DELAY_PER_PROCESS = 0.001, CPU_RESERVE = 1, CPU_SHARE = 0.05;

struct search_result {
    bool (*uses_mpi)(pid_t pid);
    struct ints strays;
    int process_count; /* of all that were looked at */
};

struct stray_watch {
    struct local_run *run;
    int cpus; /* the directory, or -1 */
    struct event *signals, *timer;
    double pause;
    double next_scan_at; /* no scan starts before this time */
    double refilled_at;  /* when the reserve is whole again */
};

/* A launcher inside the rank sets these variables too, so its processes do not count. Nor does a
 * process that has overwritten its environment with its title, as it has a copy elsewhere. */
static bool lacks_pmi_variables(pid_t pid)
{
    CLEANUP(strv_clear) struct strv env = {0};

    process_variables(pid, &env);
    bool lacks_all =
        !env_get(&env, "PMIX_NAMESPACE") && !env_get(&env, "PMI_FD") && !env_get(&env, "PMI_PORT");

    for (int i = 0; i < env.count; i++)
        lacks_all &= strchr(env.items[i], '=') != NULL;
    return lacks_all;
}

/* From `pid` down. The second reading rules out an exec since the first. */
static void add_strays(pid_t pid, struct search_result *found)
{
    CLEANUP(ints_clear) struct ints children = {0};

    found->process_count++;
    if (lacks_pmi_variables(pid) && found->uses_mpi(pid) && lacks_pmi_variables(pid))
        *APPEND(found->strays.items, found->strays.count) = pid;
    process_children(pid, &children);
    for (int i = 0; i < children.count; i++)
        add_strays(children.items[i], found);
}

static bool is_awaited(const struct local_rank *rank)
{
    return rank->state <= RANK_STARTED && !rank->killed && local_job_expects_connections(rank->job);
}

static void end_job(struct local_rank *rank, pid_t stray)
{
    CLEANUP_FREE char *why = xasprintf(
        "%s called MPI_Init without muster's variables, so it is rank 0 of a world of its own; "
        "have its wrapper pass on the environment (no env -i or --cleanenv), or ask for separate "
        "worlds with --pmi none",
        file_read_kernel("/proc/%d/comm", stray).text);

    local_rank_abort(rank, why);
}

/* Searches below the awaited ranks of job `number`, or of all for 0. Returns the rank that has the
 * first stray; failing that any awaited one, or NULL.
 *
 * A container's monitor leaves its parent and becomes our child. Once any rank has connected, such
 * an orphan may be that one's helper instead. */
static struct local_rank *search(const struct local_run *run, int number,
                                 struct search_result *found)
{
    struct local_rank *awaited = NULL;
    CLEANUP(ints_clear) struct ints children = {0};
    bool has_connected = false;

    EACH (job, &run->jobs)
        for (struct local_rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
            has_connected |= rank->state == RANK_CONNECTED || rank->state == RANK_FINALIZED;
            if (!is_awaited(rank) || (number && number != job->spec->job))
                continue;
            awaited = found->strays.count ? awaited : rank;
            if (rank->pid)
                add_strays(rank->pid, found);
        }
    if (awaited && !has_connected)
        process_children(getpid(), &children);
    for (int i = 0; i < children.count; i++)
        if (!local_run_rank(run, children.items[i]))
            add_strays(children.items[i], found);
    return awaited;
}

/* Returns whether to scan again. */
static bool scan_ranks(struct stray_watch *self)
{
    struct search_result found = {.uses_mpi = mpi_process_is_initialized};
    double start = clock_of_thread();
    struct local_rank *awaited = search(self->run, 0, &found);
    double cost = clock_of_thread() - start, now = clock_seconds();

    self->refilled_at = MAX(self->refilled_at, now) + cost / CPU_SHARE;
    self->next_scan_at = MAX(now + DELAY_PER_PROCESS * found.process_count,
                             self->refilled_at - CPU_RESERVE / CPU_SHARE);
    if (found.strays.count)
        end_job(awaited, found.strays.items[0]);
    free(found.strays.items);
    return awaited && found.strays.count == 0;
}

/* Arms dnotify for one signal. Unlike inotify, it takes no milliseconds to close, and has no
 * quota. */
static void ask_for_signal(const struct stray_watch *self)
{
    if (fcntl(self->cpus, F_SETSIG, SIGURG) == 0)
        fcntl(self->cpus, F_NOTIFY, DN_ACCESS);
}

static void on_timer(int fd, short what, void *owner)
{
    struct stray_watch *self = owner;

    (void)fd, (void)what;
    ask_for_signal(self);
    self->pause = MIN(GROWTH * self->pause, LONGEST_PAUSE);
    if (scan_ranks(self))
        timer_start(self->timer, MAX(self->pause, self->next_scan_at - clock_seconds()));
    else
        fcntl(self->cpus, F_NOTIFY, 0);
}

static void on_signal(int fd, short what, void *owner)
{
    struct stray_watch *self = owner;
    double rest = self->next_scan_at - clock_seconds();

    (void)what;
    signals_next(fd);
    self->pause = SHORTEST_PAUSE;
    timer_start(self->timer, MAX(rest, 0));
}

static struct stray_watch *create(struct local_run *run)
{
    struct stray_watch *self = xmalloc(sizeof *self);
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGURG);
    int signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

    *self = (struct stray_watch){
        run, open("/sys/devices/system/cpu", O_RDONLY | O_DIRECTORY | O_CLOEXEC),
        signals < 0 ? NULL : watch_readable(run->base, signals, on_signal, self),
        .timer = timer_new(run->base, on_timer, self)};
    return self;
}

void strays_watch(struct stray_watch **watch, struct local_job *job, struct local_program *program)
{
    if (!local_job_expects_connections(job) || program_linkage(program) != LINKAGE_OTHER)
        return;
    if (*watch == NULL)
        *watch = create(job->run);
    (*watch)->pause = FIRST_PAUSE;
    timer_start((*watch)->timer, FIRST_PAUSE);
    ask_for_signal(*watch);
}

void strays_halt(const struct stray_watch *self, int job)
{
    /* One that has not called MPI_Init yet could make a file before the kill reaches it. */
    struct search_result found = {.uses_mpi = mpi_process_has_library};

    if (self)
        search(self->run, job, &found);
    for (int i = 0; i < found.strays.count; i++)
        mpi_process_halt(found.strays.items[i]);
    free(found.strays.items);
}

void strays_free(struct stray_watch *self)
{
    if (self == NULL)
        return;
    if (self->cpus >= 0)
        close(self->cpus);
    watch_close(self->signals);
    event_free(self->timer);
    free(self);
}
