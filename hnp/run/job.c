#include "hnp/run/job.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/run/plan.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

enum {
    FEWEST_SWAPS_TO_MEET = 3
};

static const double SECONDS_BETWEEN_LOOKS = 0.25;

struct job *job_create(struct run *run)
{
    struct job *job = xcalloc(1, sizeof *job);

    job->run = run;
    job->request = &run->request;
    job->since = job->asked_at = run->request.context->now;
    job->logins = run->request.list->registry->news.logins;
    job->absent = job->departed = -1;
    job->is_restart = job->has_listed_again = run->attempts.is_later;
    TAILQ_INSERT_TAIL(&run->jobs, job, siblings);
    return job;
}

struct job *job_create_spawned(struct job *parent, const struct message *spawn, struct asker asker)
{
    struct job *job = job_create(parent->run);

    job->spawned = true;
    job->is_restart = job->has_listed_again = false;
    job->parent = asker;
    job->has_trusted_parent = registry_trusts(asker.keeper->host);
    /* Backdated, so that the spawn request itself counts as a sign of life from its host. */
    job->asked_at = MIN(job->since, job->request->context->io.last_heard(asker.keeper->host->link));
    job->killed = parent->killed;
    message_copy(spawn, &job->spawn);
    return job;
}

void job_set_spec(struct job *job, const struct job_spec *spec)
{
    job_spec_clear(&job->spec);
    job->spec = *spec;
}

static void drop_files(struct job *job)
{
    call_cancel(&job->flush);
    delivery_free(job->delivery);
    sources_release(job->sources);
    job->delivery = NULL;
    job->sources = NULL;
}

/* A restart looks for its files only once it is mapped. */
static bool runs_only_here(const struct job *job)
{
    const struct claims *claims = &job->spec.claims;

    for (int i = 0; i < claims->count; i++)
        if (!host_is_local(claims_host(claims, i)))
            return false;
    for (int i = 0; job->is_restart && i < job->map->host_count; i++)
        if (job->map->hosts[i].rank_count && !host_is_local(job->hosts[i].host))
            return false;
    return (claims->count || job->is_restart) && !job->spawned &&
           !run_writes_apart(job->request->spec);
}

static struct sources *seek_files(struct job *job, struct sources *first)
{
    int count = job->spec.request.program_count;
    CLEANUP_FREE struct job_program *programs = xcalloc((size_t)count, sizeof *programs);

    for (int i = 0; i < count; i++) {
        const struct launch_program *program = &job->spec.programs[i];

        programs[i] = (struct job_program){program->argv, program->env, program->cwd_on_head,
                                           .path = program->path};
    }
    struct sources_request request = {job->request->spec,  programs,          count, job->spawned,
                                      runs_only_here(job), &job->run->mirror, first};

    return sources_start(&request, job->request->context);
}

static void on_flushed(void *job, const struct message *reply)
{
    (void)job, (void)reply;
}

/* A parent often writes its children's input, or their program, just before it spawns them. */
static bool await_parents_files(struct job *job)
{
    struct keeper_ref *keeper = job->parent.keeper;

    if (!job->has_flushed && keeper && keeper->work &&
        run_results(job->request->spec) == RESULTS_MERGED)
        call(&job->flush, &keeper->peer, &(struct message){.type = MSG_FLUSH}, NO_DEADLINE,
             on_flushed, job);
    job->has_flushed = true;
    return !call_is_open(&job->flush);
}

bool job_find_files(struct job *job)
{
    struct run *run = job->run;

    if (!sources_are_wanted(job->request->spec) || job->has_found_files)
        return true;
    if (job->sources == NULL && !await_parents_files(job))
        return false;
    if (job->sources == NULL)
        job->sources = seek_files(job, job->spawned ? NULL : run->sources);
    if (!sources_await(job->sources, &job->request->client))
        return false;
    if (job->sources->has_failed) {
        job_refuse(job, STATUS_NOT_FOUND, "%s", job->sources->err.text);
        return false;
    }
    run_mirror_learn(&run->mirror, job->sources);
    if (!job->spawned && run_may_restart(job->request->spec) && run->sources == NULL)
        run->sources = sources_hold(job->sources);
    return job->has_found_files = true;
}

static struct delivery *begin_delivery(struct job *job, struct error *err)
{
    struct keeper_list keepers = {0};

    for (int i = 0; i < job->map->host_count; i++)
        if (job_keeper(job, i))
            *APPEND(keepers.items, keepers.count) = job_keeper(job, i);
    struct delivery *delivery =
        delivery_create(&job->request->keepers, &keepers, job->sources, job->number, err);

    free(keepers.items);
    return delivery;
}

static void note_directories(struct job *job)
{
    const struct run_spec *spec = job->request->spec;
    bool is_any_private = run_starts_in_work(spec);
    int hosts = 0;

    for (int i = 0; i < job->map->host_count; i++) {
        const struct keeper_ref *keeper = job_keeper(job, i);

        hosts += keeper != NULL;
        is_any_private |= keeper && spec->mirrors && !keeper->is_in_place;
        if (keeper && keeper->is_in_place)
            collection_note_in_place(&job->run->collection, keeper->host);
    }
    job->has_own_files = is_any_private && hosts > 1;
}

/* A job that has waited for room must see what the jobs before it have written. */
static bool has_current_listing(struct job *job)
{
    struct sources *old = job->sources;

    if (old && job->has_waited && !job->has_listed_again && old->mirrors && old->makes_copies) {
        job->has_listed_again = true;
        job->has_found_files = false;
        job->sources = seek_files(job, old->first);
        sources_release(old);
    }
    return job_find_files(job);
}

bool job_deliver_files(struct job *job, void (*blame)(struct job *job, struct host *host))
{
    const struct run_spec *spec = job->request->spec;
    struct error err;

    if (!has_current_listing(job))
        return false;
    if (job->sources && job->delivery == NULL)
        job->delivery = begin_delivery(job, &err);
    int result = job->delivery ? delivery_advance(job->delivery, &err) : job->sources ? -1 : 1;

    if (result < 0 && job->delivery && delivery_failed_host(job->delivery))
        blame(job, delivery_failed_host(job->delivery));
    if (result < 0 && job->delivery && delivery_is_too_large(job->delivery))
        job_refuse(job, STATUS_REFUSED, "%s", job->sources->listing.refusal);
    else if (result < 0)
        job_refuse(job, STATUS_CANNOT_EXECUTE, "cannot %s: %s",
                   spec->mounts    ? "mount"
                   : spec->ship    ? "ship"
                   : spec->mirrors ? "sync"
                                   : "preload",
                   err.text);
    if (result)
        drop_files(job);
    if (result > 0 && run_has_own_directory(spec))
        note_directories(job);
    return result > 0;
}

void job_free(struct job *job)
{
    struct context *context = job->request->context;

    drop_files(job);
    call_cancel(&job->ports_call);
    TAILQ_REMOVE(&job->run->jobs, job, siblings);
    if (job->map)
        table_remove(job->run->all_jobs, job->name);
    context->last_job_end = ++context->ledger_version;
    context_wake(context);
    job_spec_clear(&job->spec);
    message_release(&job->spawn);
    for (int i = 0; job->map && i < job->map->host_count; i++)
        strv_clear(&job->hosts[i].notes);
    search_clear(&job->search);
    map_free(job->map);
    free(job->hosts);
    free(job->ranks);
    free(job->name);
    free(job->description);
    free(job->shown.description);
    free(job->refusal);
    free(job);
}

static void on_ports(void *owner, const struct message *reply)
{
    struct job *job = owner;

    if (reply->ports.torch && reply->ports.jax)
        job->ports = reply->ports;
    else if (reply->status != REPLY_LOST)
        job_refuse(job, STATUS_CANNOT_EXECUTE, "%s has no free TCP port for --torch",
                   job_host_of(job, 0)->name);
}

bool job_await_ports(struct job *job)
{
    struct keeper_ref *keeper =
        job->request->spec->torch ? job_keeper(job, job->map->ranks[0].host) : NULL;

    if (keeper == NULL || job->ports.torch)
        return true;
    if (!call_is_open(&job->ports_call))
        call(&job->ports_call, &keeper->peer, &(struct message){.type = MSG_PORTS}, NO_DEADLINE,
             on_ports, job);
    return false;
}

void job_enter(struct job *job, enum job_phase phase)
{
    job->phase = phase;
    job->since = job->request->context->now;
}

void job_await_host(struct job *job, const struct host *host)
{
    struct context *context = job->request->context;

    if (host == NULL || job->wait.host == NULL)
        job->wait = (struct host_wait){.since = context->now};
    job->wait.host = host;
    job->wait.next_look = MAX(context->now + SECONDS_BETWEEN_LOOKS, job->next_try_at);
    if (host)
        context_is_due(context, job->wait.next_look);
}

void job_set_map(struct job *job, struct map *map, struct host *const *hosts, const int *lent)
{
    job->map = map;
    job->number = ++job->run->last_job;
    job->offset = job->run->ranks_so_far;
    job->run->ranks_so_far = (job->offset + map->rank_count) % (INT_MAX - LIMIT_RANKS);
    job->name = job->request->spec->singleton && !job->spawned
                    ? xstrdup(job->request->spec->singleton)
                    : xasprintf("%s@%d", job->request->keepers.name, job->number);
    table_put(job->run->all_jobs, job->name, job);
    job->hosts = xcalloc((size_t)map->host_count, sizeof *job->hosts);
    job->universe = job->spawned ? 0 : map->total_slots;
    for (int i = 0; i < map->host_count; i++) {
        job->hosts[i] = (struct job_host){hosts[i], .job = job};
        job->universe += job->spawned ? map->hosts[i].slots : 0;
        host_set_mapped(hosts[i]);
    }
    if (job->request->spec->universe)
        job->universe = job->request->spec->universe;
    job->ranks = xcalloc((size_t)map->rank_count, sizeof *job->ranks);
    job->living = map->rank_count;
    for (int rank = 0; rank < map->rank_count; rank++) {
        const struct map_rank *placed = &map->ranks[rank];
        struct rank *self = &job->ranks[rank];

        self->is_lent = placed->local_rank < lent[placed->host];
        self->node_rank =
            ledger_charge(&job->run->ledger, job_host_of(job, rank), placed, self->is_lent);
    }
    job->description = plan_describe(job, AUDIENCE_OWN_RUN);
}

/* In an Open MPI spawn, parent and children exchange their members through published names,
 * connect, and agree on a communicator in two or more further exchanges. The HNP does not see a
 * connect within one host, but it sees every lookup, so it counts those. */
void job_note_name_read(struct job *job)
{
    if (!job->has_met_parent && ++job->names_read == FEWEST_SWAPS_TO_MEET)
        job->has_met_parent = true;
}

void job_set_rank_state(struct job *job, int rank, enum rank_state state)
{
    struct rank *self = &job->ranks[rank];

    job->connected += (state == RANK_CONNECTED) - (self->state == RANK_CONNECTED);
    job->finalized += (state == RANK_FINALIZED) - (self->state == RANK_FINALIZED);
    if (state == RANK_CONNECTED && job->connected == 1)
        job->connected_since = job->request->context->now;
    self->has_connected |= state == RANK_CONNECTED;
    self->state = state;
}

void job_rank_exited(struct job *job, int rank, int status)
{
    struct rank *self = &job->ranks[rank];

    self->left_in_order = self->state == RANK_FINALIZED && status == 0;
    job->has_finished_rank |= self->left_in_order;
    job->has_failed_rank |= self->has_connected && !self->left_in_order;
    job_set_rank_state(job, rank, RANK_EXITED);
    self->status = status;
    job->living--;
    ledger_release(&job->run->ledger, job_host_of(job, rank), &job->map->ranks[rank],
                   self->node_rank, self->is_lent);
    if (job->departed < 0)
        job->departed = rank;
    if (job->absent < 0 && !self->has_connected)
        job->absent = rank;
}

bool job_adapts(const struct job *job)
{
    return job->is_restart || (!job->spawned && job->request->spec->skips_unreachable);
}

bool job_holds(const struct job *job, int rank)
{
    const struct run_spec *spec = job->request->spec;

    return job->number == 1 && (spec->holds_all || ints_set_has(&spec->held, rank) ||
                                job->request->context->settings.is_debugged);
}

bool job_is_killing(const struct job *job)
{
    return job->killed || job->request->killed;
}

void job_kill(struct job *job, int grace_ms)
{
    struct message kill = {.type = MSG_KILL, .kill = {job->number, .grace_ms = grace_ms}};

    job->killed = true;
    context_wake(job->request->context);
    for (int i = 0; job->phase >= JOB_STARTING && i < job->map->host_count; i++)
        if (job_keeper(job, i))
            peer_send(&job_keeper(job, i)->peer, &kill);
}

void job_refuse(struct job *job, int status, const char *format, ...)
{
    va_list arguments;

    if (job_is_killing(job))
        return;
    va_start(arguments, format);
    job->refusal = xvasprintf(format, arguments);
    va_end(arguments);
    if (!job->spawned) {
        request_fail(job->request, status, "%s", job->refusal);
        return;
    }
    const struct job *parent = run_find_job(job->run, job->spawn.from.job);
    client_say(&job->request->client, "%s could not spawn %s: %s",
               parent ? format_rank(parent, job->spawn.from.rank).text : "a rank",
               job->spawn.spawn.programs[0].argv.items[0], job->refusal);
    job_kill(job, 0);
}

void job_fail(struct job *job, int status, const char *format, ...)
{
    va_list arguments;

    if (job_is_killing(job))
        return;
    va_start(arguments, format);
    CLEANUP_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    if (job->request->spec->keep_going) {
        request_set_status(job->request, status);
        client_say(&job->request->client, "%s", text);
        job_kill(job, run_grace_ms(job->request->spec));
    } else {
        request_fail(job->request, status, "%s", text);
    }
}

void job_fail_parent(struct job *job, int rank)
{
    job_fail(job, STATUS_FAILED,
             "%s lost its children too late in MPI_Comm_spawn for Open MPI to return an error",
             format_rank(job, rank).text);
}

struct host *job_host_of(const struct job *job, int rank)
{
    return job->hosts[job->map->ranks[rank].host].host;
}

static int compare_index(const void *host, const void *job_host)
{
    return ((const struct host *)host)->index - ((const struct job_host *)job_host)->host->index;
}

int job_host_index(const struct job *job, const struct host *host)
{
    /* A pool lists its hosts in the registry's order. */
    const struct job_host *found = job->map
                                       ? bsearch(host, job->hosts, (size_t)job->map->host_count,
                                                 sizeof *job->hosts, compare_index)
                                       : NULL;

    return found ? (int)(found - job->hosts) : -1;
}

struct keeper_ref *job_keeper(const struct job *job, int index)
{
    if (job->map->hosts[index].rank_count == 0)
        return NULL;
    return keepers_find(&job->request->keepers, job->hosts[index].host);
}

struct label format_rank(const struct job *job, int rank)
{
    char **host = &job->map->hosts[job->map->ranks[rank].host].name;

    return format_group(job->number, &(struct ints){&rank, 1}, &(struct strv){host, 1});
}

struct label format_ranks(const struct job *job, struct ints *ranks)
{
    const struct map *map = job->map;
    CLEANUP_FREE bool *holds = xcalloc((size_t)map->host_count, sizeof *holds);
    CLEANUP(strv_clear) struct strv hosts = {0};

    for (int i = 0; i < ranks->count; i++)
        holds[map->ranks[ranks->items[i]].host] = true;
    for (int host = 0; host < map->host_count; host++)
        if (holds[host])
            strv_add(&hosts, map->hosts[host].name);

    return format_group(job->number, ranks, &hosts);
}
