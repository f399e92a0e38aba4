#include <stdlib.h>

#include "hnp/report/facts.h"
#include "hnp/report/status.h"
#include "transport/protocol/codec.h"
#include "util/alloc.h"

static json_t *number_if(bool known, int number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *missing_seconds(const struct host *host)
{
    return host_is_missing(host) ? json_real(host->context->now - host->missing_since)
                                 : json_null();
}

static json_t *describe_host(const struct host *host, const struct requests *requests)
{
    bool linked = host->link && host->state == HOST_UP;

    return json_pack("{so ss si si ss? so so sb so}", "name", codec_text(host->name), "state",
                     host_state_name(host), "slots", host_slots(host, requests), "slots_in_use",
                     host->in_use, "link", linked ? host->context->io.kind(host->link) : NULL,
                     "daemon_pid", number_if(linked, host->daemon_pid), "problem",
                     codec_text(host->problem), "idle", requests_are_idle_on(requests, host),
                     "missing_seconds", missing_seconds(host));
}

static json_t *describe_rank(const struct job *job, int number)
{
    const struct rank *rank = &job->ranks[number];
    const struct map_rank *placed = &job->map->ranks[number];
    const struct cpu_set *binding = placed->binding;
    json_t *object = json_pack("{si so so ss ss? so}", "rank", number, "host",
                               codec_text(job_host_of(job, number)->name), "pid",
                               number_if(rank->pid, rank->pid), "state",
                               rank_state_name(rank->state), "cpus", binding ? binding->cpus : NULL,
                               "status", number_if(rank->state == RANK_EXITED, rank->status));

    if (placed->gpus.count) {
        json_object_set_new(must_have(object), "gpus", codec_ints(&placed->gpus));
        json_object_set_new(object, "card", codec_text(placed->card));
    }
    return must_have(object);
}

static json_t *describe_job(const struct job *job)
{
    json_t *ranks = must_have(json_array());

    for (int rank = 0; job->map && rank < job->map->rank_count; rank++)
        codec_append(ranks, describe_rank(job, rank));
    return json_pack("{so ss so so}", "job", number_if(job->map, job->number), "state",
                     job_state_name(job), "argv", codec_texts(job_argv(job)), "ranks", ranks);
}

/* Takes `late`. Adds nothing if that is empty. */
static void add_wait(json_t *waits, const struct job *job, const char *kind, double seconds,
                     struct ints late)
{
    if (late.count == 0)
        return;
    json_t *ranks = codec_ints(&late);
    free(late.items);
    codec_append(waits, json_pack("{ss sf si so}", "kind", kind, "seconds", seconds, "job",
                                  job->number, "awaited_ranks", ranks));
}

static void add_job_waits(json_t *waits, const struct job *job, const struct barrier *barrier)
{
    struct ints before_init = {0}, before_barrier = {0};

    ranks_awaited_in_init(job, &before_init);
    add_wait(waits, job, "init", seconds_in_init(job), before_init);
    if (barrier == NULL)
        return;
    ranks_at_barrier(job, barrier, false, &before_barrier);
    add_wait(waits, job, "barrier", job->request->context->now - barrier->since, before_barrier);
}

static json_t *describe_fetch(const struct fetch *fetch, double now)
{
    return json_pack("{ss sf so si si si}", "kind", "fetch", "seconds", now - fetch->since, "host",
                     codec_text(fetch->asker.keeper->host->name), "run", fetch->run->request.id,
                     "job", fetch->job, "rank", fetch->rank);
}

static json_t *describe_collective(const struct collective *collective, double now)
{
    CLEANUP(strv_clear) struct strv late = {0};

    collective_hosts(collective, false, &late);
    json_t *hosts = codec_texts(&late);
    return json_pack("{ss sf so}", "kind", collective_kind_name(collective), "seconds",
                     now - collective->since, "awaited_hosts", hosts);
}

static json_t *describe_waits(const struct run *run, const struct exchange *exchange)
{
    double now = run->request.context->now;
    json_t *waits = must_have(json_array());

    EACH (job, &run->jobs)
        add_job_waits(waits, job, barrier_find_open(&exchange->barriers, job));
    EACH (collective, &exchange->collectives.open)
        if (collective_involves(collective, run))
            codec_append(waits, describe_collective(collective, now));
    EACH (lookup, &exchange->names.lookups)
        if (lookup->run == run)
            codec_append(waits, json_pack("{ss sf si si so}", "kind", "lookup", "seconds",
                                          now - lookup->since, "job", lookup->job, "rank",
                                          lookup->rank, "names", codec_texts(&lookup->keys)));
    EACH (fetch, &exchange->modex.fetches)
        if (fetch->asker.keeper->set == &run->request.keepers)
            codec_append(waits, describe_fetch(fetch, now));
    return waits;
}

static json_t *describe_pool(const struct run *run)
{
    const struct registry *registry = run->request.list->registry;
    json_t *hosts = must_have(json_array());

    for (int i = 0; i < registry->count; i++) {
        const struct host *host = registry->hosts[i];
        const struct run_host *line = ledger_get(&run->ledger, host);

        if (run_has_host(run, host))
            codec_append(hosts,
                         json_pack("{so ss si si si so}", "name", codec_text(host->name), "state",
                                   host_state_name(host), "slots",
                                   ledger_slots(&run->ledger, &line->share, host) + line->lent,
                                   "slots_in_use", line->in_use, "free_slots",
                                   run_free_slots(run, host), "missing_seconds",
                                   missing_seconds(host)));
    }
    return hosts;
}

static json_t *describe_run(const struct run *run, const struct exchange *exchange)
{
    json_t *jobs = must_have(json_array());
    struct size_range range = run_size_range(run);
    bool is_elastic = run->request.spec->is_elastic;

    EACH (job, &run->jobs)
        codec_append(jobs, describe_job(job));
    return json_pack("{si ss sf so so si so so si si so so}", "run", run->request.id, "id", run->id,
                     "seconds", run->request.context->now - run->request.since, "jobs", jobs,
                     "waits", describe_waits(run, exchange), "size", run_size(run), "min_size",
                     number_if(is_elastic, range.least), "max_size",
                     number_if(is_elastic, range.most), "attempt", run->attempts.number, "restarts",
                     run->attempts.restarts, "waits_for", codec_text(run->attempts.awaited),
                     "hosts", describe_pool(run));
}

void status_print_json(FILE *out, const struct requests *requests, const struct exchange *exchange,
                       const struct run *only)
{
    const struct registry *registry = requests->registry;
    const struct hnp_settings *settings = &registry->context->settings;
    json_t *hosts = must_have(json_array()), *runs = must_have(json_array());

    for (int i = 0; i < registry->count; i++)
        if (only ? run_has_host(only, registry->hosts[i]) : host_is_shown(registry->hosts[i]))
            codec_append(hosts, describe_host(registry->hosts[i], requests));
    EACH (request, &requests->all)
        if (run_of(request) && (only == NULL || only == run_of(request)))
            codec_append(runs, describe_run(run_of(request), exchange));
    json_t *status = must_have(json_pack(
        "{si so so so so}", "pid", settings->pid, "cluster", codec_text(settings->cluster), "log",
        codec_text(settings->log_path), "hosts", hosts, "runs", runs));

    if (only)
        status = must_have(json_pack("{si s[o] s[] s[]}", "version", 1, "launchers", status,
                                     "detached", "to_fetch"));
    json_dumpf(status, out, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(status);
    fputs(only ? "\n" : "", out);
}
