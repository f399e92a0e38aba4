#include "keeper/run/local_run.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/os/core_file.h"
#include "keeper/os/processes.h"
#include "keeper/run/environment.h"
#include "keeper/run/static_check.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"
#include "util/status.h"

enum {
    DESCRIPTORS_PER_RANK = 6, /* stdout, stderr, PMI, and PMIx's three by way of the proxy */
    DESCRIPTORS_BESIDES = 64
};

struct pid_key {
    char text[16];
};

static struct pid_key key_of(pid_t pid)
{
    struct pid_key key;

    snprintf(key.text, sizeof key.text, "%d", pid);
    return key;
}

struct local_run *local_run_create(struct event_base *base, struct uplink *uplink,
                                   struct run_files *files, struct local_host host,
                                   struct message *message)
{
    struct local_run *run = xmalloc(sizeof *run);

    *run = (struct local_run){
        base, uplink, files, host, .spec = &run->message.run, .message = *message};
    *message = (struct message){0};
    TAILQ_INIT(&run->jobs);
    run_files_begin(files, run->spec);
    run->limits = resource_limits_resolve(&run->spec->limits, host.descriptors);
    environment_of_run(&run->env, environ, run->spec);
    return run;
}

void local_run_free(struct local_run *run)
{
    table_clear(&run->living, NULL);
    paths_clear(&run->directory);
    strv_clear(&run->env);
    strv_clear(&run->libraries);
    strv_clear(&run->shown);
    free(run->tool_path);
    message_release(&run->message);
    free(run);
}

void local_run_add_libraries(struct local_run *run, const struct strv *folders)
{
    for (int i = 0; i < folders->count; i++)
        strv_add_once(&run->libraries, folders->items[i]);
}

void local_run_set_variable(struct local_run *run, const char *name, const char *value)
{
    env_set(&run->env, name, value);
}

void local_run_set_tool_path(struct local_run *run, const char *path)
{
    free(run->tool_path);
    run->tool_path = xstrdup(path);
}

static rlim_t descriptors_needed(const struct local_run *run)
{
    rlim_t needed = DESCRIPTORS_BESIDES;

    EACH (job, &run->jobs)
        needed +=
            (rlim_t)job->unfinished * (DESCRIPTORS_PER_RANK + (job->spec->stdin_rank == STDIN_ALL));
    return needed;
}

bool local_run_lacks_descriptors(const struct local_run *run)
{
    return descriptors_needed(run) > run->host.descriptors.rlim_max;
}

void local_run_explain_descriptors(const struct local_run *run, struct error *err)
{
    error_set(err,
              "too many open files: this host's ranks need up to %ju descriptors, and its hard "
              "limit is %ju; raise it (ulimit -n), or start fewer ranks here",
              (uintmax_t)descriptors_needed(run), (uintmax_t)run->host.descriptors.rlim_max);
}

void local_job_create(struct local_run *run, struct message *message)
{
    struct local_job *job = xmalloc(sizeof *job);

    *job = (struct local_job){.run = run, .spec = &job->spec_message.job, .spec_message = *message};
    *message = (struct message){0};
    TAILQ_INSERT_TAIL(&run->jobs, job, siblings);
}

static bool gpus_fit(const struct plan_message *plan, const struct plan_rank *rank)
{
    for (int i = 0; i < rank->gpus.count; i++)
        if (rank->gpus.items[i] >= plan->gpu_names.count)
            return false;
    return true;
}

static bool plan_fits(const struct plan_message *plan, const struct job_message *spec)
{
    for (int i = 0; i < plan->rank_count; i++) {
        const struct plan_rank *rank = &plan->ranks[i];

        if (!gpus_fit(plan, rank) || rank->rank >= spec->size ||
            (i > 0 && rank->rank <= rank[-1].rank) || rank->program >= spec->program_count ||
            spec->programs[rank->program].argv.count == 0)
            return false;
    }
    return plan->rank_count > 0;
}

int local_job_take_plan(struct local_job *job, struct message *message, struct error *err)
{
    if (job->plan || !plan_fits(&message->plan, job->spec))
        return fail(err, "the keeper got a plan that does not fit job %d", job->spec->job);
    job->plan_message = *message;
    *message = (struct message){0};
    job->plan = &job->plan_message.plan;
    job->rank_count = job->unfinished = job->plan->rank_count;
    job->ranks = xcalloc((size_t)job->rank_count, sizeof *job->ranks);
    for (int i = 0; i < job->rank_count; i++)
        job->ranks[i] = (struct local_rank){.job = job, .plan = &job->plan->ranks[i]};
    return 0;
}

void local_job_free(struct local_job *job)
{
    TAILQ_REMOVE(&job->run->jobs, job, siblings);
    if (job->kill_timer)
        event_free(job->kill_timer);
    strv_clear(&job->defaults);
    strv_clear(&job->directories);
    free(job->tunnel_checked.items);
    message_release(&job->spec_message);
    message_release(&job->plan_message);
    free(job->ranks);
    free(job);
}

struct local_job *local_job_numbered(const struct local_run *run, int number)
{
    EACH (job, &run->jobs)
        if (number > 0 && job->spec->job == number)
            return job;
    return NULL;
}

struct local_job *local_job_named(const struct local_run *run, const char *name)
{
    EACH (job, &run->jobs)
        if (strcmp(job->spec->name, name) == 0)
            return job;
    return NULL;
}

static int compare_with_rank(const void *number, const void *rank)
{
    return *(const int *)number - ((const struct local_rank *)rank)->plan->rank;
}

struct local_rank *local_job_rank(const struct local_job *job, int number)
{
    if (job == NULL || job->rank_count == 0 || number < 0)
        return NULL;
    return bsearch(&number, job->ranks, (size_t)job->rank_count, sizeof *job->ranks,
                   compare_with_rank);
}

void local_job_set_default(struct local_job *job, struct strv *env, const char *name,
                           const char *value)
{
    if (env_get(env, name))
        return;
    env_set(env, name, value);
    env_set(&job->defaults, name, value);
}

void local_job_set_defaults(struct local_job *job, struct strv *env, const struct strv *entries)
{
    for (int i = 0; i < entries->count; i++) {
        char *entry = xstrdup(entries->items[i]), *value = entry;
        const char *name = strsep(&value, "=");

        local_job_set_default(job, env, name, value ? value : "");
        free(entry);
    }
}

void local_job_note_directory(struct local_job *job, const char *directory)
{
    strv_add(&job->directories, directory ? directory : "");
}

void local_job_unbind(struct local_job *job)
{
    job->unbound = true;
    for (int i = 0; i < job->rank_count; i++)
        job->plan_message.plan.ranks[i].cpus = NULL;
}

void local_job_signal(struct local_job *job, int number)
{
    for (int i = 0; i < job->rank_count; i++) {
        const struct local_rank *rank = &job->ranks[i];

        if (rank->state == RANK_PLANNED || rank->state == RANK_EXITED ||
            (rank->is_held && number == SIGCONT && !job->kill_timer))
            continue;
        kill(-rank->pid, number);
        if (getpgid(rank->pid) != rank->pid) /* it has left its group */
            kill(rank->pid, number);
    }
}

static void on_grace_over(int fd, short what, void *owner)
{
    (void)fd, (void)what;
    local_job_signal(owner, SIGKILL);
}

/* A process closes its sockets before it can be reaped, so its peers may report its end first. */
static void mark_killed_ranks(struct local_job *job)
{
    for (int i = 0; i < job->rank_count; i++) {
        struct local_rank *rank = &job->ranks[i];

        if (rank->state != RANK_EXITED && !rank->killed)
            rank->killed = rank->state == RANK_PLANNED || !process_is_exiting(rank->pid);
    }
}

void local_job_kill(struct local_job *job, int grace_ms)
{
    double kill_time = clock_seconds() + grace_ms / 1e3;

    mark_killed_ranks(job);
    if (job->kill_timer ? job->kill_time <= kill_time : job->unfinished == 0)
        return;
    if (job->kill_timer == NULL) {
        job->kill_timer = timer_new(job->run->base, on_grace_over, job);
        local_job_signal(job, grace_ms ? SIGTERM : SIGKILL);
        local_job_signal(job, SIGCONT);
    }
    job->kill_time = kill_time;
    timer_start(job->kill_timer, grace_ms / 1e3);
}

double local_run_grace_end(const struct local_run *run)
{
    double end = 0;

    EACH (job, &run->jobs)
        for (int i = 0; job->kill_time > end && i < job->rank_count; i++)
            if (job->ranks[i].pid && job->ranks[i].killed && kill(-job->ranks[i].pid, 0) == 0)
                end = job->kill_time;
    return end;
}

void local_rank_resume(struct local_rank *rank)
{
    if (rank->is_held && rank->state != RANK_EXITED)
        kill(rank->pid, SIGCONT);
    rank->is_held = false;
}

void local_rank_note_resumed(struct local_rank *rank)
{
    rank->is_held = false;
}

void local_rank_started(struct local_rank *rank, pid_t pid)
{
    rank->is_held = rank->plan->held;
    rank->pid = pid;
    rank->state = RANK_STARTED;
    table_put(&rank->job->run->living, key_of(pid).text, rank);
}

struct sender local_rank_sender(const struct local_rank *rank)
{
    return (struct sender){rank->job->spec->job, rank->plan->rank};
}

void local_rank_send(const struct local_rank *rank, struct message message)
{
    message.from = local_rank_sender(rank);
    uplink_send(rank->job->run->uplink, &message);
}

static void send_state(struct local_rank *rank, struct rank_message change)
{
    rank->state = change.state;
    change.killed = rank->killed;
    local_rank_send(rank, (struct message){.type = MSG_RANK, .rank = change});
}

/* Looks at the first rank of each program that starts MPI. The caller frees the result. */
static char *find_unserved(struct local_rank *rank)
{
    struct ints *checked = &rank->job->tunnel_checked;

    if (rank->state != RANK_STARTED || !rank->job->plan->tunnel ||
        ints_set_has(checked, rank->plan->program))
        return NULL;
    *APPEND(checked->items, checked->count) = rank->plan->program;
    ints_make_set(checked);
    return static_check_find(rank->pid);
}

void local_rank_report(struct local_rank *rank, enum rank_state state)
{
    CLEANUP_FREE char *unserved = find_unserved(rank);
    bool lacks_parent =
        state == RANK_CONNECTED && rank->job->spec->preput_count > 0 && !rank->job->knows_parent;

    if (rank->state != RANK_EXITED && rank->state != state)
        send_state(
            rank, (struct rank_message){state, .lacks_parent = lacks_parent, .unserved = unserved});
}

void local_rank_note_parent(struct local_rank *rank)
{
    if (!rank->job->knows_parent && rank->state == RANK_CONNECTED)
        send_state(rank, (struct rank_message){.state = RANK_CONNECTED});
    rank->job->knows_parent = true;
}

void local_rank_abort(struct local_rank *rank, const char *why)
{
    local_rank_send(rank, (struct message){.type = MSG_ABORT,
                                           .abort = {STATUS_FAILED, why, true, rank->killed}});
}

const char *local_rank_directory(const struct local_rank *rank)
{
    const struct strv *directories = &rank->job->directories;
    int program = rank->plan->program;

    return program < directories->count ? directories->items[program] : ".";
}

/* The directories that muster makes do not last, so a core file in one is named as it will be. */
static char *describe_core(const struct local_rank *rank)
{
    const struct local_run *run = rank->job->run;
    const struct directory_paths *paths = &run->directory;
    CLEANUP_FREE char *words = core_file_describe(rank->pid, local_rank_directory(rank));
    const char *folder = paths->is_copy ? paths->path : run->files->work.path;
    const char *rest =
        starts_with(words, "in ") ? place_within(folder, words + strlen("in ")) : NULL;

    if (rest == NULL)
        return xstrdup(words);
    if (run->spec->results == RESULTS_DISCARDED)
        return xasprintf("in .%s, which does not come home; --collect DIR would keep it", rest);
    if (run->spec->results == RESULTS_MERGED)
        return xasprintf("in %s%s", paths->spelled, rest);
    return xasprintf("in %s/%s%s", run->spec->collect, rank->job->plan->host, rest);
}

void local_rank_exited(struct local_rank *rank, int wait_status, const char *memory_kill)
{
    CLEANUP_FREE char *core = WCOREDUMP(wait_status) ? describe_core(rank) : NULL;

    rank->job->unfinished--;
    send_state(rank, (struct rank_message){RANK_EXITED, WEXITSTATUS(wait_status),
                                           WTERMSIG(wait_status), .core = core,
                                           .memory_kill = memory_kill, .usage = rank->meter.total});
}

void local_rank_note_pmix(struct local_rank *rank, bool has_finalized)
{
    rank->used_pmix = true;
    rank->has_finalized = has_finalized;
}

struct local_rank *local_run_reap(struct local_run *run, pid_t pid)
{
    return table_remove(&run->living, key_of(pid).text);
}

struct local_rank *local_run_rank(const struct local_run *run, pid_t pid)
{
    return table_get(&run->living, key_of(pid).text);
}

bool local_job_has_peers(const struct local_job *job)
{
    return job->spec->size > 1 || job->spec->spawned;
}

bool local_job_expects_connections(const struct local_job *job)
{
    return job->run->spec->offer != OFFER_NONE && local_job_has_peers(job);
}
