#include "hnp/run/job.h"

#include <stdlib.h>

#include "hnp/run/plan.h"

struct job *job_create(struct run *run)
{
    struct job *job = xcalloc(1, sizeof *job);

    job->run = run;
    job->request = &run->request;
    job->since = run->request.context->now;
    job->absent = job->departed = -1;
    run_add_job(run, job);
    return job;
}

struct job *job_create_spawned(struct job *parent, const struct message *spawn, struct asker asker)
{
    struct job *job = job_create(parent->run);

    job->spawned = true;
    job->parent = asker;
    job->killed = parent->killed;
    message_copy(spawn, &job->spawn);
    return job;
}

void job_set_spec(struct job *job, const struct job_spec *spec)
{
    job_spec_clear(&job->spec);
    job->spec = *spec;
}

void job_free(struct job *job)
{
    run_remove_job(job->run, job);
    if (job->map)
        table_remove(job->run->all_jobs, job->name);
    context_ledger_changed(job->request->context);
    context_wake(job->request->context);
    job_spec_clear(&job->spec);
    message_release(&job->spawn);
    for (int i = 0; job->map && i < job->map->host_count; i++)
        strv_clear(&job->hosts[i].notes);
    map_free(job->map);
    free(job->hosts);
    free(job->ranks);
    free(job->name);
    free(job->description);
    free(job->refusal);
    free(job);
}

void job_enter(struct job *job, enum job_phase phase)
{
    job->phase = phase;
    job->since = job->request->context->now;
}

void job_note_try(struct job *job)
{
    job->tried_at = job->request->context->ledger_version;
}

void job_await_repair(struct job *job, bool awaits)
{
    job->awaits_repair = awaits;
}

void job_set_map(struct job *job, struct map *map, struct host *const *hosts)
{
    job->map = map;
    job->number = run_number_job(job->run, map->rank_count, &job->offset);
    job->name = job->request->spec->singleton && !job->spawned
                    ? xstrdup(job->request->spec->singleton)
                    : xasprintf("%s@%d", job->request->keepers.name, job->number);
    table_put(job->run->all_jobs, job->name, job);
    job->hosts = xcalloc((size_t)map->host_count, sizeof *job->hosts);
    job->universe = job->spawned ? 0 : map->total_slots;
    for (int i = 0; i < map->host_count; i++) {
        job->hosts[i].host = hosts[i];
        job->universe += job->spawned ? map->hosts[i].slots : 0;
        host_set_mapped(hosts[i]);
    }
    if (job->request->spec->universe)
        job->universe = job->request->spec->universe;
    job->ranks = xcalloc((size_t)map->rank_count, sizeof *job->ranks);
    job->living = map->rank_count;
    for (int rank = 0; rank < map->rank_count; rank++)
        job->ranks[rank].node_rank =
            ledger_charge(&job->run->ledger, job_host_of(job, rank), &map->ranks[rank]);
    job->description = plan_describe(job, AUDIENCE_OWN_RUN);
}

void job_set_plan_state(struct job *job, int host_index, enum plan_state state)
{
    enum plan_state *plan = &job->hosts[host_index].plan;

    job->starting_hosts += (state == PLAN_SENT) - (*plan == PLAN_SENT);
    *plan = state;
}

void job_add_notes(struct job *job, int host_index, const struct strv *notes)
{
    strv_add_all(&job->hosts[host_index].notes, notes);
}

void job_drop_keeper(struct job *job, const struct keeper_ref *keeper)
{
    if (job->parent.keeper == keeper)
        job->parent.keeper = NULL;
}

void job_rank_started(struct job *job, int rank, int pid)
{
    job->ranks[rank].pid = pid;
    if (job->ranks[rank].state == RANK_PLANNED)
        job->ranks[rank].state = RANK_STARTED;
}

void job_rank_aborted(struct job *job, int rank)
{
    job->ranks[rank].has_aborted = true;
}

void job_set_rank_state(struct job *job, int rank, enum rank_state state)
{
    struct rank *self = &job->ranks[rank];

    job->connected += (state == RANK_CONNECTED) - (self->state == RANK_CONNECTED);
    if (state == RANK_CONNECTED && job->connected == 1)
        job->connected_since = job->request->context->now;
    self->has_connected |= state == RANK_CONNECTED;
    self->state = state;
}

void job_rank_exited(struct job *job, int rank, int status)
{
    struct rank *self = &job->ranks[rank];

    self->left_in_order = self->state == RANK_FINALIZED && status == 0;
    job_set_rank_state(job, rank, RANK_EXITED);
    self->status = status;
    job->living--;
    ledger_release(&job->run->ledger, job_host_of(job, rank), &job->map->ranks[rank],
                   self->node_rank);
    if (job->departed < 0)
        job->departed = rank;
    if (job->absent < 0 && !self->has_connected)
        job->absent = rank;
}

bool job_is_killing(const struct job *job)
{
    return job->killed || job->request->killed;
}

void job_kill(struct job *job, int grace_ms)
{
    struct message kill = {.type = MSG_KILL, .kill = {job->number, grace_ms}};

    job->killed = true;
    context_wake(job->request->context);
    for (int i = 0; job->phase >= JOB_STARTING && i < job->map->host_count; i++)
        if (job_keeper(job, i))
            keeper_ref_send(job_keeper(job, i), &kill);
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
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    if (job->request->spec->keep_going) {
        request_set_status(job->request, status);
        client_say(&job->request->client, "%s", text);
        job_kill(job, run_grace_ms(job->request->spec));
    } else {
        request_fail(job->request, status, "%s", text);
    }
    free(text);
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
    bool *holds = xcalloc((size_t)map->host_count, sizeof *holds);
    struct strv hosts = {0};

    for (int i = 0; i < ranks->count; i++)
        holds[map->ranks[ranks->items[i]].host] = true;
    for (int host = 0; host < map->host_count; host++)
        if (holds[host])
            strv_add(&hosts, map->hosts[host].name);
    struct label label = format_group(job->number, ranks, &hosts);
    strv_clear(&hosts);
    free(holds);
    return label;
}
