#include "keeper/supervisor.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/debug/debuggers.h"
#include "keeper/debug/sampler.h"
#include "keeper/debug/usage.h"
#include "keeper/files/purge.h"
#include "keeper/network/settings.h"
#include "keeper/os/memory_kill.h"
#include "keeper/os/processes.h"
#include "keeper/pmi/port.h"
#include "keeper/pmi/server.h"
#include "keeper/pmix/deaths.h"
#include "keeper/pmix/service.h"
#include "keeper/run/environment.h"
#include "keeper/start/buffering.h"
#include "keeper/start/clean_env.h"
#include "keeper/start/cpus.h"
#include "keeper/start/host_check.h"
#include "keeper/start/mpi_io.h"
#include "keeper/start/rank.h"
#include "keeper/start/strays.h"
#include "keeper/stdio/output.h"
#include "keeper/stdio/stdin.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"
#include "util/path.h"
#include "util/status.h"

enum {
    RANKS_PER_TURN = 16
};

/* A job that has ranks here. */
struct launch {
    TAILQ_ENTRY(launch) siblings;
    struct supervisor *supervisor;
    struct local_job *job;
    struct pmi_server *pmi;
    struct pmi_port *pmi_port;
    struct stdin_reader **readers; /* by index; NULL for a rank that gets no stdin */
    int cpus;                      /* from cpus_take(), until the last rank has exited */

    struct event *turn;             /* NULL once the last rank has started, or never will */
    struct local_program *programs; /* zeroed for those with no rank here */
    int next;                       /* index of the first rank not yet started */
};

struct supervisor *supervisor_create(struct local_run *run)
{
    struct supervisor *self = xcalloc(1, sizeof *self);

    self->run = run;
    self->receiver.run = run;
    self->leftovers.run = run;
    self->directory = run->spec->work ? directory_create(run, &self->receiver) : NULL;
    self->output = output_pipes_create(run->base, run->uplink, run->spec->window,
                                       run->spec->survives ? deaths_read_backtrace : NULL, run);
    self->control.run = run;
    self->predecessor = (struct predecessor){run, self->output, .directory = self->directory};
    self->input = stdin_create(run->base, run->uplink);
    if (offers_pmix(run->spec->offer))
        self->pmix = pmix_service_create(run);
    TAILQ_INIT(&self->launches);
    return self;
}

static struct launch *find_launch(const struct supervisor *self, int job)
{
    EACH (launch, &self->launches)
        if (launch->job->spec->job == job)
            return launch;
    return NULL;
}

static void free_job(struct supervisor *self, struct local_job *job)
{
    struct launch *launch = job->plan ? find_launch(self, job->spec->job) : NULL;

    if (self->pmix)
        pmix_service_forget(self->pmix, job);
    if (launch) {
        TAILQ_REMOVE(&self->launches, launch, siblings);
        pmi_port_close(launch->pmi_port);
        pmi_server_free(launch->pmi);
        free(launch->readers);
        free(launch);
        receiver_forget(&self->receiver, job->spec->job);
    }
    local_job_free(job);
}

static void forget_job(struct supervisor *self, const char *name)
{
    struct local_job *job = local_job_named(self->run, name);

    if (job && job->unfinished == 0)
        free_job(self, job);
}

void supervisor_free(struct supervisor *self)
{
    sampler_free(self->sampler);
    debuggers_free(self->debuggers);
    usage_meter_free(self->meter);
    while (!TAILQ_EMPTY(&self->run->jobs))
        free_job(self, TAILQ_FIRST(&self->run->jobs));
    pmix_service_free(self->pmix);

    leftovers_clear(&self->leftovers);
    control_clear(&self->control);
    predecessor_clear(&self->predecessor);
    free(self->spool);
    strays_free(self->strays);
    stdin_free(self->input);
    ports_release(&self->ports);
    receiver_clear(&self->receiver);
    if (self->directory)
        directory_free(self->directory);
    output_pipes_free(self->output);
    local_run_free(self->run);
    free(self);
}

/* What a rank's end would make of the run's status, for the spool. A spawn that the HNP has refused
 * makes none. */
static int status_for_run(const struct local_rank *rank, int wait_status)
{
    if (rank->job->spec->spawned &&
        (rank->pid == 0 || (rank->killed && rank->job->run->uplink->wire)))
        return 0;
    if (rank->killed)
        return STATUS_HOST_LOST;
    return wait_status == 0 && rank->state == RANK_CONNECTED ? STATUS_FAILED
                                                             : status_from_wait(wait_status);
}

/* Reports the exit, after all else that the rank had to say. */
static void finish_rank(struct launch *launch, struct local_rank *rank, int wait_status,
                        const char *memory_kill)
{
    struct supervisor *self = launch->supervisor;

    stdin_drop(launch->readers[rank - launch->job->ranks]);
    if (launch->pmi)
        pmi_server_finish_rank(launch->pmi, rank);
    if (self->pmix)
        requests_finish_rank(pmix_service_requests(self->pmix), rank);
    output_pipes_drain(self->output, local_rank_sender(rank));
    if (launch->job->unfinished == 1 && launch->cpus >= 0)
        close(launch->cpus);
    if (self->status == 0)
        self->status = status_for_run(rank, wait_status);
    local_rank_exited(rank, wait_status, memory_kill);
}

void supervisor_reap(struct supervisor *self, pid_t pid, int status, const struct rusage *used)
{
    if (self->sampler && sampler_take_status(self->sampler, pid, status))
        return;
    if (self->debuggers)
        debuggers_reap(self->debuggers, pid, status);
    struct local_rank *rank = local_run_reap(self->run, pid);

    if (rank == NULL)
        return;
    /* A wrapper script passes its program's death on as a shell's status. */
    bool got_sigkill = !rank->killed && status_from_wait(status) == STATUS_SIGNAL_BASE + SIGKILL;
    CLEANUP_FREE char *memory_kill =
        got_sigkill ? memory_kill_describe(&self->memory_kills, used->ru_maxrss) : NULL;

    if (self->run->spec->reports_usage)
        usage_total_up(rank, used);
    finish_rank(find_launch(self, rank->job->spec->job), rank, status, memory_kill);
}

static void report_started(const struct launch *launch)
{
    const struct local_job *job = launch->job;
    const struct run_directory *directory = launch->supervisor->directory;
    struct message message = message_reply(MSG_PLAN, job->plan_message.id);
    struct ints *pids = &message.started.pids;

    message.started.unbound = job->unbound;
    message.started.work = directory ? directory_with_results(directory) : NULL;
    message.started.spool = launch->supervisor->spool;
    for (int i = 0; i < job->rank_count; i++)
        *APPEND(pids->items, pids->count) = job->ranks[i].pid;
    for (int i = 0; i < job->spec->program_count; i++)
        program_add_notes(&launch->programs[i], &message.started.notes);
    uplink_send(job->run->uplink, &message);
    strv_clear(&message.started.notes);
    free(pids->items);
}

static void stop_starting(struct launch *launch)
{
    struct local_job *job = launch->job;

    for (int i = launch->next; i < job->rank_count; i++)
        if (job->ranks[i].state == RANK_PLANNED)
            finish_rank(launch, &job->ranks[i], W_EXITCODE(0, SIGKILL), NULL);
    for (int i = 0; i < job->spec->program_count; i++) {
        local_job_note_directory(job, launch->programs[i].directory);
        program_release(&launch->programs[i]);
    }
    free(launch->programs);
    event_free(launch->turn);
    launch->turn = NULL;
}

static void fail_launch(struct launch *launch, struct local_rank *rank, int status, const char *why)
{
    struct message reply = message_reply(MSG_PLAN, launch->job->plan_message.id);

    reply.status = REPLY_FAILED;
    reply.problem = why;
    reply.started.failed_index = (int)(rank - launch->job->ranks);
    reply.started.exit_status = status;
    uplink_send(launch->job->run->uplink, &reply);
    finish_rank(launch, rank, W_EXITCODE(status, 0), NULL);
    local_job_kill(launch->job, 0);
    stop_starting(launch);
}

static int start_next(struct launch *launch, struct error *err)
{
    struct supervisor *self = launch->supervisor;
    struct local_rank *rank = &launch->job->ranks[launch->next];
    struct stdin_reader *reader = launch->readers[launch->next];
    bool has_peers = local_job_has_peers(launch->job);
    CLEANUP(strv_clear) struct strv env = {0};
    int fds[RANK_FD_COUNT];

    environment_of_rank(&env, launch->job, rank->plan);
    if (launch->pmi_port)
        pmi_port_add_variables(launch->pmi_port, rank, &env);
    if (self->pmix)
        pmix_service_add_variables(self->pmix, rank, &env);
    int status =
        rank_start(rank, &launch->programs[rank->plan->program], &env, reader != NULL, fds, err);
    if (status != 0)
        return status;
    output_pipes_add(self->output, FRAME_STDOUT, local_rank_sender(rank), fds[RANK_OUT], has_peers);
    output_pipes_add(self->output, FRAME_STDERR, local_rank_sender(rank), fds[RANK_ERR], has_peers);
    if (rank->is_held)
        supervisor_debuggers(self);
    if (reader)
        stdin_attach(reader, fds[RANK_IN]);
    if (fds[RANK_PMI] >= 0)
        pmi_server_attach(launch->pmi, rank, fds[RANK_PMI]);
    return 0;
}

static void on_turn(int fd, short what, void *owner)
{
    struct launch *launch = owner;
    struct local_job *job = launch->job;
    struct error err;

    (void)fd, (void)what;
    if (launch->supervisor->paused)
        return;
    for (int i = 0; i < RANKS_PER_TURN && launch->next < job->rank_count; i++, launch->next++) {
        int status = start_next(launch, &err);

        if (status != 0) {
            fail_launch(launch, &job->ranks[launch->next], status, err.text);
            return;
        }
    }
    if (launch->next < job->rank_count) {
        timer_start(launch->turn, 0);
    } else {
        report_started(launch);
        stop_starting(launch);
    }
}

static bool open_pmi_port(struct launch *launch)
{
    struct error err;
    if (launch->pmi == NULL || !launch->job->run->spec->pmi_port)
        return true;
    launch->pmi_port = pmi_port_open(launch->job, launch->pmi, &err);
    if (launch->pmi_port == NULL)
        fail_launch(launch, launch->job->ranks, STATUS_CANNOT_EXECUTE, err.text);
    return launch->pmi_port != NULL;
}

/* Returns as program_prepare() does. */
static int prepare_program(struct launch *launch, int index, struct error *err)
{
    struct supervisor *self = launch->supervisor;
    struct local_program *program = &launch->programs[index];
    struct local_job *job = launch->job;
    int status = program_prepare(program, job, index, &self->receiver, err);

    if (status != 0)
        return status;

    bool is_hosts_own = program->spec->cwd && !program->spec->cwd_is_default &&
                        !place_within(self->run->files->work.path, program->directory) &&
                        !program->shipped.directory;

    mpi_io_prepare(job, program);
    if ((self->directory &&
         directory_note_ranks(self->directory, program->directory, is_hosts_own, err) < 0) ||
        network_settings_apply(job, program, err) < 0 ||
        (self->pmix && pmix_service_prepare(self->pmix, job, program, err) < 0))
        return STATUS_CANNOT_EXECUTE;
    buffering_choose(program, job);
    clean_env_apply(program, job);
    strays_watch(&self->strays, job, program);
    return 0;
}

/* Every program is found before any is started. */
static bool prepare_programs(struct launch *launch)
{
    struct local_job *job = launch->job;
    struct error err;

    for (struct local_rank *rank = job->ranks; rank < job->ranks + job->rank_count; rank++) {
        int index = rank->plan->program;
        int status = launch->programs[index].spec ? 0 : prepare_program(launch, index, &err);

        if (status != 0) {
            fail_launch(launch, rank, status, err.text);
            return false;
        }
    }
    return true;
}

static void start_next_turns(struct supervisor *self)
{
    EACH (launch, &self->launches)
        if (launch->turn)
            timer_start(launch->turn, 0);
}

static void add_readers(struct launch *launch)
{
    const struct local_job *job = launch->job;
    struct stdin_pipes *input = launch->supervisor->input;
    int reader = job->spec->stdin_rank;

    /* Under STDIN_ALL the other hosts' readers would stall with ours. */
    if (reader != STDIN_NONE)
        stdin_begin(input, job->spec->job, job->run->spec->restarts && reader != STDIN_ALL);
    for (int i = 0; i < job->rank_count; i++)
        if (reader == STDIN_ALL || reader == job->ranks[i].plan->rank)
            launch->readers[i] = stdin_add(input);
}

static struct usage_meter *meter_of(struct supervisor *self)
{
    if (self->meter == NULL)
        self->meter = usage_meter_create(self->run);
    return self->meter;
}

static void open_spool(struct supervisor *self, const char *host)
{
    struct error err;

    self->spool = spool_folder_make(self->run, host, &err);
    if (self->spool) {
        output_pipes_spool(self->output, self->spool);
        return;
    }
    error_set(&err, "its ranks will wait while the head is out of reach, as %s", err.text);
    uplink_send(self->run->uplink, &(struct message){.type = MSG_NOTE, .text = {err.text}});
}

static bool is_starting(const struct supervisor *self)
{
    EACH (launch, &self->launches)
        if (launch->turn)
            return true;
    return false;
}

/* At the end, an empty work directory has been removed. */
static void store_state(struct supervisor *self, bool is_end)
{
    if (self->spool == NULL)
        return;
    const char *work = self->directory ? directory_with_results(self->directory) : NULL;
    struct spool_state state = {
        self->run->living.count || is_starting(self) ? SPOOL_UNFINISHED : self->status,
        output_pipes_have_gap(self->output),
        work && !directory_is_home(self->directory) && (!is_end || access(work, F_OK) == 0),
    };

    if (state.status == self->stored.status && state.has_gap == self->stored.has_gap &&
        state.has_results == self->stored.has_results)
        return;
    output_pipes_sync(self->output);
    spool_folder_write_state(self->spool, self->stored = state);
}

static int take_plan(struct supervisor *self, struct message *plan, struct error *err)
{
    struct local_job *job = local_job_numbered(self->run, plan->plan.job);

    if (job == NULL)
        return fail(err, "the keeper got a plan for a job that it does not know");
    self->plans++;
    if (self->pmix && pmix_service_knows(self->pmix, job)) /* as a job with no ranks here */
        pmix_service_forget(self->pmix, job);
    if (local_job_take_plan(job, plan, err) < 0)
        return -1;
    struct launch *launch = xmalloc(sizeof *launch);
    *launch = (struct launch){
        .supervisor = self,
        .job = job,
        .cpus = cpus_take(job),
        .pmi = offers_pmi(self->run->spec->offer) ? pmi_server_create(job) : NULL,
        .readers = xcalloc((size_t)job->rank_count, sizeof(struct stdin_reader *)),
        .turn = timer_new(self->run->base, on_turn, launch),
        .programs = xcalloc((size_t)job->spec->program_count, sizeof(struct local_program)),
    };
    TAILQ_INSERT_TAIL(&self->launches, launch, siblings);
    add_readers(launch);
    if (self->run->living.count == 0)
        self->memory_kills = memory_kill_count();
    if (self->run->spec->reports_usage)
        usage_meter_watch(meter_of(self));
    leftovers_clear(&self->leftovers); /* the HNP sends a restart's plan only when none is left */
    control_listen(&self->control, job->plan->host);
    if (self->run->spec->spools && self->plans == 1)
        open_spool(self, job->plan->host);
    store_state(self, false);
    if (prepare_programs(launch) && open_pmi_port(launch))
        on_turn(-1, EV_TIMEOUT, launch);
    return 0;
}

static void take_signal(struct supervisor *self, const struct signal_message *signal)
{
    int number = signal->number;

    if (signal->is_for_held) {
        EACH (job, &self->run->jobs)
            for (int i = 0; i < job->rank_count; i++)
                local_rank_resume(&job->ranks[i]);
        return;
    }
    if (number == SIGSTOP || number == SIGCONT)
        self->paused = number == SIGSTOP;
    EACH (launch, &self->launches)
        local_job_signal(launch->job, number);
    if (number == SIGCONT)
        start_next_turns(self);
}

void supervisor_kill(struct supervisor *self, int job, int grace_ms)
{
    if (self->debuggers)
        debuggers_kill(self->debuggers, job);
    strays_halt(self->strays, job);
    EACH (launch, &self->launches) {
        if (job != 0 && job != launch->job->spec->job)
            continue;
        local_job_kill(launch->job, grace_ms);
        if (launch->turn) {
            report_started(launch); /* every plan is answered */
            stop_starting(launch);
        }
    }
}

static void release_barrier(struct supervisor *self, const struct message *message)
{
    struct launch *launch = find_launch(self, message->from.job);

    if (launch && launch->pmi)
        pmi_server_release(launch->pmi, message->data, message->barrier.partial);
}

int supervisor_take_message(struct supervisor *self, struct message *message, struct error *err)
{
    switch (message->type) {
    case MSG_JOB:
        if (local_job_named(self->run, message->job.name) == NULL)
            local_job_create(self->run, message);
        break;
    case MSG_PLAN:
        return take_plan(self, message, err);
    case MSG_FORGET:
        forget_job(self, message->text.text);
        break;
    case MSG_DEATH:
        if (self->pmix)
            pmix_service_announce(self->pmix, &message->death);
        break;
    case MSG_SIGNAL:
        take_signal(self, &message->signal);
        break;
    case MSG_KILL:
        supervisor_kill(self, message->kill.job, message->kill.grace_ms);
        if (message->kill.restarts) {
            leftovers_end(&self->leftovers, message->kill.grace_ms);
            self->status = 0;
        }
        break;
    case MSG_RECOVER:
        if (self->predecessor.request.id)
            return fail(err, "the keeper was asked twice to recover its run");
        predecessor_take_request(&self->predecessor, message);
        break;
    case MSG_OFFER:
        receiver_take_offer(&self->receiver, message);
        break;
    case MSG_DIRECTORY:
    case MSG_FLUSH:
        if (self->directory == NULL)
            return fail(err, "the keeper got files for a run that uses none");
        if (message->type == MSG_FLUSH)
            directory_take_flush(self->directory, message->id);
        else
            directory_take_request(self->directory, message);
        break;
    case MSG_CHECK:
        host_check_answer(self->run, message);
        break;
    case MSG_PURGE:
        purge_answer(self->run, message);
        break;
    case MSG_PORTS:
        ports_answer(&self->ports, self->run->uplink, message->id);
        break;
    case MSG_STACKS:
        if (self->sampler == NULL)
            self->sampler = sampler_create(self->run);
        sampler_take_request(self->sampler, message);
        break;
    case MSG_USAGE:
        usage_meter_take_request(meter_of(self), message->id);
        break;
    case MSG_BARRIER:
        release_barrier(self, message);
        break;
    case MSG_FETCH:
        if (self->pmix)
            requests_modex(pmix_service_requests(self->pmix), message->id, &message->fetch);
        else
            uplink_answer(self->run->uplink, MSG_FETCH, message->id, REPLY_NOT_FOUND, NULL);
        break;
    default:
        return fail(err, "the keeper got a message that is not meant for it");
    }
    return 0;
}

void supervisor_stop_tracing(struct supervisor *self)
{
    sampler_free(self->sampler);
    self->sampler = NULL;
}

struct debuggers *supervisor_debuggers(struct supervisor *self)
{
    if (self->debuggers == NULL)
        self->debuggers = debuggers_create(self->run);
    return self->debuggers;
}

/* Returns whether the run's end will find nothing to kill, delete, unlock or send home. */
static bool clean_up_early(const struct supervisor *self)
{
    const struct local_run *run = self->run;

    if (self->directory || self->spool || self->predecessor.request.id || run->spec->mounts ||
        processes_any_child())
        return false;
    run_files_remove_mpich_segments(run->files);
    return !run_files_remain(run->files) && !run_files_next_tree(run->files, NULL);
}

void supervisor_report_drained(struct supervisor *self)
{
    if (self->predecessor.is_fetching)
        self->plans = 1;
    store_state(self, false);
    if (leftovers_have_ended(&self->leftovers))
        output_pipes_seal(self->output); /* a process outside the run may hold a pipe */
    if ((self->plans_drained == self->plans && !self->has_leftovers) || self->run->living.count ||
        !output_pipes_is_over(self->output))
        return;
    if (is_starting(self))
        return;
    bool has_leftovers = self->run->spec->restarts && processes_any_child();

    if (self->plans_drained == self->plans && has_leftovers)
        return;
    self->plans_drained = self->plans;
    self->has_leftovers = has_leftovers;
    struct drained_message drained = {self->plans, has_leftovers, clean_up_early(self),
                                      self->run->uplink->messages};

    uplink_send(self->run->uplink, &(struct message){.type = MSG_DRAINED, .drained = drained});
}

void supervisor_advance_directory(struct supervisor *self, bool is_ending)
{
    receiver_advance(&self->receiver);
    if (self->directory == NULL)
        return;
    bool is_running = self->run->living.count || is_starting(self) || processes_any_child();

    directory_advance(self->directory, is_ending && !self->run->uplink->wire ? ACTIVITY_CUT_OFF
                                       : is_ending                           ? ACTIVITY_ENDING
                                       : is_running                          ? ACTIVITY_RUNNING
                                                                             : ACTIVITY_QUIET);
    if (self->plans_at_home == self->plans || !directory_with_results(self->directory) ||
        !directory_is_home(self->directory) || (is_ending && !directory_is_over(self->directory)))
        return;
    self->plans_at_home = self->plans;
    uplink_send(self->run->uplink,
                &(struct message){.type = MSG_HOME, .drained.plans = self->plans});
}

void supervisor_close_spool(struct supervisor *self)
{
    const char *spool = self->spool ? self->spool : self->predecessor.spool;

    if (spool && self->run->uplink->wire && !output_pipes_were_refused(self->output))
        remove_tree(spool);
    else
        store_state(self, true);
}
