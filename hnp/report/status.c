#include "hnp/report/status.h"

#include <stdlib.h>

#include "hnp/report/facts.h"
#include "hnp/report/groups.h"
#include "hnp/report/summary.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"

enum {
    MOST_HOSTS_WITH_PIDS = 32, /* a larger job gets one line for each state instead */
    MOST_LINES = 12,           /* of one kind of wait */
};

static const char *has(const struct ints *ranks)
{
    return ranks->count == 1 ? "has" : "have";
}

static void print_host_ranks(FILE *out, const struct job *job, const struct map_host *host,
                             enum rank_state state)
{
    CLEANUP(ints_clear) struct ints ranks = {0}, pids = {0};

    for (int i = 0; i < host->rank_count; i++) {
        const struct rank *rank = &job->ranks[host->ranks[i]];

        if (rank->state == state)
            *APPEND(ranks.items, ranks.count) = host->ranks[i];
        if (rank->state == state && rank->pid)
            *APPEND(pids.items, pids.count) = rank->pid;
    }
    if (ranks.count)
        fprintf(out, "    %s: %s", format_ranks(job, &ranks).text, rank_state_name(state));
    if (pids.count)
        fprintf(out, ", pid%s %s", plural(pids.count), format_numbers(&pids).text);
    if (ranks.count)
        fputc('\n', out);
}

static void print_ranks(FILE *out, const struct job *job)
{
    int used = job->map->used_host_count;

    for (int i = 0; used <= MOST_HOSTS_WITH_PIDS && i < job->map->host_count; i++)
        for (int state = 0; state < RANK_STATE_COUNT; state++)
            print_host_ranks(out, job, &job->map->hosts[i], state);
    for (int state = 0; used > MOST_HOSTS_WITH_PIDS && state < RANK_STATE_COUNT; state++) {
        CLEANUP(ints_clear) struct ints ranks = {0};

        ranks_in_state(job, state, &ranks);
        if (ranks.count)
            fprintf(out, "    %s: %s\n", format_ranks(job, &ranks).text, rank_state_name(state));
    }
}

static void print_gpus(FILE *out, const struct job *job)
{
    bool is_listed =
        request_wants_gpus(&job->spec.request) && job->map->used_host_count <= MOST_HOSTS_WITH_PIDS;

    for (int rank = 0; is_listed && rank < job->map->rank_count; rank++) {
        CLEANUP_FREE char *words = gpu_words(&job->map->ranks[rank]);

        if (job->ranks[rank].state != RANK_EXITED && job->map->ranks[rank].gpus.count)
            fprintf(out, "    %s has %s\n", format_rank(job, rank).text, words);
    }
}

/* Frees both lists. */
static void print_wait(FILE *out, const struct job *job, struct ints *late, const char *action,
                       struct ints *waiting, double seconds)
{
    if (late->count)
        fprintf(out, "    %s %s not %s; ", format_ranks(job, late).text, has(late), action);
    if (late->count && waiting->count)
        fprintf(out, "rank%s %s %s waited %.0f s\n", plural(waiting->count),
                format_numbers(waiting).text, has(waiting), seconds);
    else if (late->count)
        fprintf(out, "the parent has waited %.0f s\n", seconds);
    free(late->items);
    free(waiting->items);
}

static void print_job_waits(FILE *out, const struct job *job, const struct barrier *barrier)
{
    struct ints late = {0}, waiting = {0};

    ranks_awaited_in_init(job, &late);
    if (late.count) {
        ranks_in_state(job, RANK_CONNECTED, &waiting);
        print_wait(out, job, &late, "called MPI_Init", &waiting, seconds_in_init(job));
    } else if (barrier) {
        ranks_at_barrier(job, barrier, false, &late);
        ranks_at_barrier(job, barrier, true, &waiting);
        print_wait(out, job, &late, "entered the barrier", &waiting,
                   job->request->context->now - barrier->since);
    }
}

static void print_job(FILE *out, const struct job *job, const struct exchange *exchange)
{
    const struct strv *argv = job_argv(job);
    double seconds = job->request->context->now - job->since;
    struct strv pending = {0};

    if (job->map) {
        fprintf(out, "  job %d: %s, %d rank%s, %s for %.0f s\n", job->number, argv->items[0],
                job->map->rank_count, plural(job->map->rank_count), job_state_name(job), seconds);
        print_ranks(out, job);
        print_gpus(out, job);
        print_job_waits(out, job, barrier_find_open(&exchange->barriers, job));
        return;
    }
    const char *file = job_spec_awaited_file(&job->spec);
    for (int i = 0; i < job->spec.claims.count; i++)
        if (job->spec.claims.items[i].link != LINK_UNNEEDED &&
            claims_host(&job->spec.claims, i)->state != HOST_UP)
            strv_add(&pending, job->spec.claims.items[i].host->name);
    if (pending.count == 0 && job->wait.host)
        strv_add(&pending, job->wait.host->name);
    fprintf(out, "  %s %s has waited %.0f s for %s%s\n", job->spawned ? "a spawn of" : "job",
            argv->items[0], seconds,
            file                                         ? file
            : job->wait.host && job->phase == JOB_QUEUED ? "an answer from "
            : pending.count                              ? "a link to "
            : request_wants_gpus(&job->spec.request)     ? "free slots and GPUs"
                                                         : "free slots",
            format_hosts(&pending).text);
    strv_clear(&pending);
}

static void print_collective(FILE *out, const struct collective *collective, double now)
{
    CLEANUP(strv_clear) struct strv late = {0}, waiting = {0};

    collective_hosts(collective, false, &late);
    collective_hosts(collective, true, &waiting);
    fprintf(out, "  a %s awaits %s; ", collective_kind_name(collective), format_hosts(&late).text);
    fprintf(out, "%s entered %.0f s ago\n", format_hosts(&waiting).text, now - collective->since);
}

static void print_lookup(FILE *out, const struct lookup *lookup, double now)
{
    const struct job *job = run_find_job(lookup->run, lookup->job);
    CLEANUP_FREE char *keys = strv_join(&lookup->keys, "\", \"");

    fprintf(out, "  %s has waited %.0f s for the unpublished name \"%s\"\n",
            job ? format_rank(job, lookup->rank).text : "a rank", now - lookup->since, keys);
}

static void print_fetch(FILE *out, const struct fetch *fetch, double now)
{
    const struct job *job = run_find_job(fetch->run, fetch->job);

    fprintf(out, "  %s has waited %.0f s for the data of %s\n", fetch->asker.keeper->host->name,
            now - fetch->since, job ? format_rank(job, fetch->rank).text : "a rank");
}

static void print_requests(FILE *out, const struct run *run, const struct exchange *exchange)
{
    double now = run->request.context->now;
    int count = 0;

    EACH (collective, &exchange->collectives.open)
        if (collective_involves(collective, run) && count++ < MOST_LINES)
            print_collective(out, collective, now);
    EACH (lookup, &exchange->names.lookups)
        if (lookup->run == run && count++ < MOST_LINES)
            print_lookup(out, lookup, now);
    EACH (fetch, &exchange->modex.fetches)
        if (fetch->asker.keeper->set == &run->request.keepers && count++ < MOST_LINES)
            print_fetch(out, fetch, now);
    if (count > MOST_LINES)
        fprintf(out, "  and %d more waits\n", count - MOST_LINES);
}

static void print_attempt(FILE *out, const struct run *run)
{
    const struct run_spec *spec = run->request.spec;
    const struct attempts *attempts = &run->attempts;
    struct size_range range = run_size_range(run);

    fprintf(out, "  attempt %d, size %d", attempts->number, run_size(run));
    if (spec->is_elastic)
        fprintf(out, " (%d to %d)", range.least, range.most);
    if (spec->max_restarts)
        fprintf(out, ", %d of %d restarts spent", attempts->restarts, spec->max_restarts);
    fputc('\n', out);
    if (attempts->awaited)
        fprintf(out, "  it has waited %.0f s for %s\n",
                run->request.context->now - attempts->waiting_since, attempts->awaited);
}

static void print_missing(FILE *out, const struct run *run)
{
    const struct registry *registry = run->request.list->registry;
    CLEANUP(groups_clear) struct groups groups = {0};

    for (int i = 0; i < registry->count; i++) {
        const struct host *host = registry->hosts[i];

        if (run_has_host(run, host) && host_is_missing(host))
            group_take(
                &groups,
                xasprintf("missing for %.0f s", registry->context->now - host->missing_since),
                host->name);
    }
    groups_print(out, "  ", &groups);
}

void status_print_run(FILE *out, const struct run *run, const struct exchange *exchange)
{
    if (run_may_restart(run->request.spec))
        print_attempt(out, run);
    print_missing(out, run);
    EACH (job, &run->jobs)
        if (job->map || run->attempts.awaited == NULL)
            print_job(out, job, exchange);
    print_requests(out, run, exchange);
    if (run->request.closing)
        fprintf(out, "  all ranks have exited; %d hosts are sending output or cleaning up\n",
                run->request.keepers.count);
}

static char *describe_host(const struct host *host, const struct requests *requests)
{
    if (host->state == HOST_UP)
        return xasprintf("%s, %d of %d slots in use, link %s", host_state_name(host), host->in_use,
                         host_slots(host, requests),
                         host->link ? host->context->io.kind(host->link) : "none");
    return xasprintf("%s%s%s", host_state_name(host), host->problem ? ": " : "",
                     host->problem ? host->problem : "");
}

/* Hosts with the same description share a line. */
static void print_hosts(FILE *out, const struct requests *requests, const struct run *only)
{
    const struct registry *registry = requests->registry;
    CLEANUP(groups_clear) struct groups groups = {0};

    for (int i = 0; i < registry->count; i++)
        if (only ? run_has_host(only, registry->hosts[i]) : host_is_shown(registry->hosts[i]))
            group_take(&groups, describe_host(registry->hosts[i], requests),
                       registry->hosts[i]->name);
    groups_print(out, "  ", &groups);
}

static void print_heading_and_run(FILE *out, const struct run *run, const struct exchange *exchange)
{
    const struct request *request = &run->request;

    fprintf(out, "run %d, id %s, %.0f s old%s\n", request->id, run->id,
            request->context->now - request->since, request->stopped ? ", stopped" : "");
    status_print_run(out, run, exchange);
}

void status_print_one(FILE *out, const struct run *run, const struct exchange *exchange)
{
    fprintf(out, "muster, pid %d\n", run->request.context->settings.pid);
    print_hosts(out, run->request.list, run);
    print_heading_and_run(out, run, exchange);
}

void status_print(FILE *out, const struct requests *requests, const struct exchange *exchange,
                  bool verbose)
{
    const struct registry *registry = requests->registry;
    const struct hnp_settings *settings = &registry->context->settings;

    if (settings->cluster)
        fprintf(out, "cluster %s, pid %d, log %s\n", settings->cluster, settings->pid,
                settings->log_path);
    else
        fprintf(out, "muster, pid %d\n", settings->pid);
    if (settings->cluster && !verbose) {
        summary_print(out, requests);
        return;
    }
    print_hosts(out, requests, NULL);
    EACH (request, &requests->all)
        if (run_of(request))
            print_heading_and_run(out, run_of(request), exchange);
}

void status_print_exits(FILE *out, const struct job *job)
{
    fprintf(out, "muster: Exit codes of job %d:", job->number);
    for (int i = 0; i < job->map->host_count; i++) {
        const struct map_host *host = &job->map->hosts[i];

        for (int local = 0; local < host->rank_count; local++) {
            const struct rank *rank = &job->ranks[host->ranks[local]];

            if (local == 0)
                fprintf(out, " [%s] ", host->name);
            fprintf(out, "%s%d", local ? "," : "", rank->status);
        }
    }
    fputc('\n', out);
}
