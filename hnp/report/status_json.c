#include <stdlib.h>

#include "hnp/core/fetch.h"
#include "hnp/core/job.h"
#include "hnp/core/names.h"
#include "hnp/report/facts.h"
#include "hnp/report/status.h"
#include "transport/protocol/codec.h"

static json_t *new_list(void)
{
    return must_have(json_array());
}

static void add(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) < 0)
        out_of_memory();
}

static json_t *texts(const struct strv *strings)
{
    json_t *list = new_list();

    for (int i = 0; i < strings->count; i++)
        add(list, codec_text(strings->items[i]));
    return list;
}

static json_t *number_if(bool known, int number)
{
    return known ? json_integer(number) : json_null();
}

static json_t *describe_host(const struct node *node)
{
    bool linked = node->link && node->state == NODE_UP;

    return json_pack("{so ss si si ss? so so}", "name", codec_text(node->name), "state",
                     node_state_name(node), "slots", node_slots(node), "slots_in_use", node->in_use,
                     "link", linked ? node->head->io.kind(node->link) : NULL, "daemon_pid",
                     number_if(linked, node->daemon_pid), "problem", codec_text(node->problem));
}

static json_t *describe_rank(const struct job *job, int number)
{
    const struct rank *rank = &job->ranks[number];
    const struct cpu_set *binding = job->map->ranks[number].binding;

    return json_pack("{si so so ss ss? so}", "rank", number, "host",
                     codec_text(job_node(job, number)->name), "pid",
                     number_if(rank->pid, rank->pid), "state", rank_state_name(rank->state), "cpus",
                     binding ? binding->cpus : NULL, "status",
                     number_if(rank->state == RANK_EXITED, rank->status));
}

static json_t *describe_job(const struct job *job)
{
    json_t *ranks = new_list();

    for (int rank = 0; job->map && rank < job->map->rank_count; rank++)
        add(ranks, describe_rank(job, rank));
    return json_pack("{so ss so so}", "job", number_if(job->map, job->number), "state",
                     job_state_name(job), "argv", texts(job_argv(job)), "ranks", ranks);
}

/* Takes `late`. Adds nothing if that is empty. */
static void add_wait(json_t *waits, const struct job *job, const char *kind, double seconds,
                     struct ints late)
{
    if (late.count == 0)
        return;
    json_t *ranks = new_list();
    for (int i = 0; i < late.count; i++)
        add(ranks, json_integer(late.items[i]));
    free(late.items);
    add(waits, json_pack("{ss sf si so}", "kind", kind, "seconds", seconds, "job", job->number,
                         "awaited_ranks", ranks));
}

static void add_job_waits(json_t *waits, const struct job *job)
{
    struct ints before_init = {0}, before_barrier = {0};

    ranks_awaited_in_init(job, &before_init);
    add_wait(waits, job, "init", seconds_in_init(job), before_init);
    if (job->barrier.entered)
        ranks_at_barrier(job, false, &before_barrier);
    add_wait(waits, job, "barrier", job->run->head->now - job->barrier.since, before_barrier);
}

static json_t *describe_fetch(const struct fetch *fetch, const struct head *head)
{
    return json_pack("{ss sf so si si si}", "kind", "fetch", "seconds", head->now - fetch->since,
                     "host", codec_text(fetch->asker.post->node->name), "run",
                     fetch->owner->run->id, "job", fetch->job, "rank", fetch->rank);
}

static json_t *describe_collective(const struct collective *collective, const struct head *head)
{
    struct strv late = {0};

    collective_hosts(collective, false, &late);
    json_t *hosts = texts(&late);
    strv_clear(&late);
    return json_pack("{ss sf so}", "kind", collective_kind_name(collective), "seconds",
                     head->now - collective->since, "awaited_hosts", hosts);
}

static json_t *describe_waits(const struct run *run)
{
    const struct head *head = run->head;
    const struct job *job;
    const struct collective *collective;
    const struct lookup *lookup;
    const struct fetch *fetch;
    json_t *waits = new_list();

    TAILQ_FOREACH (job, &run->jobs, siblings)
        add_job_waits(waits, job);
    TAILQ_FOREACH (collective, &head->collectives, siblings)
        if (collective_involves(collective, run))
            add(waits, describe_collective(collective, head));
    TAILQ_FOREACH (lookup, &head->lookups, siblings)
        if (lookup->asker.post->run == run)
            add(waits, json_pack("{ss sf si si so}", "kind", "lookup", "seconds",
                                 head->now - lookup->since, "job", lookup->job, "rank",
                                 lookup->rank, "names", texts(&lookup->keys)));
    TAILQ_FOREACH (fetch, &head->fetches, siblings)
        if (fetch->asker.post->run == run)
            add(waits, describe_fetch(fetch, head));
    return waits;
}

static json_t *describe_run(const struct run *run)
{
    const struct job *job;
    json_t *jobs = new_list();

    TAILQ_FOREACH (job, &run->jobs, siblings)
        add(jobs, describe_job(job));
    return json_pack("{si sf so so}", "run", run->id, "seconds",
                     run->head->now - run->times[AT_SUBMIT], "jobs", jobs, "waits",
                     describe_waits(run));
}

void status_print_json(FILE *out, struct head *head)
{
    const struct head_settings *settings = &head->settings;
    const struct run *run;
    json_t *hosts = new_list(), *runs = new_list();

    for (int i = 0; i < head->node_count; i++)
        if (node_is_shown(head->nodes[i]))
            add(hosts, describe_host(head->nodes[i]));
    TAILQ_FOREACH (run, &head->runs, siblings)
        if (run->options->mode == MODE_RUN)
            add(runs, describe_run(run));
    json_t *status = must_have(json_pack(
        "{si so so so so}", "pid", settings->pid, "cluster", codec_text(settings->cluster), "log",
        codec_text(settings->log_path), "hosts", hosts, "runs", runs));
    json_dumpf(status, out, JSON_COMPACT | JSON_REAL_PRECISION(9));
    json_decref(status);
}
