#include "hnp/report/status.h"

#include <stdlib.h>

#include "hnp/core/fetch.h"
#include "hnp/core/job.h"
#include "hnp/core/names.h"
#include "hnp/core/phrase.h"
#include "hnp/core/roster.h"
#include "hnp/report/facts.h"
#include "hnp/report/groups.h"
#include "mapper/steps/words.h"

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
    struct ints ranks = {0}, pids = {0};

    for (int i = 0; i < host->rank_count; i++) {
        const struct rank *rank = &job->ranks[host->ranks[i]];

        if (rank->state == state)
            *APPEND(ranks.items, ranks.count) = host->ranks[i];
        if (rank->state == state && rank->pid)
            *APPEND(pids.items, pids.count) = rank->pid;
    }
    if (ranks.count)
        fprintf(out, "    %s: %s", phrase_ranks(job, &ranks).text, rank_state_name(state));
    if (pids.count)
        fprintf(out, ", pid%s %s", plural(pids.count), phrase_numbers(&pids).text);
    if (ranks.count)
        fputc('\n', out);
    free(ranks.items);
    free(pids.items);
}

static void print_ranks(FILE *out, const struct job *job)
{
    int used = used_host_count(job->map);

    for (int i = 0; used <= MOST_HOSTS_WITH_PIDS && i < job->map->host_count; i++)
        for (int state = 0; state < RANK_STATE_COUNT; state++)
            print_host_ranks(out, job, &job->map->hosts[i], state);
    for (int state = 0; used > MOST_HOSTS_WITH_PIDS && state < RANK_STATE_COUNT; state++) {
        struct ints ranks = {0};

        ranks_in_state(job, state, &ranks);
        if (ranks.count)
            fprintf(out, "    %s: %s\n", phrase_ranks(job, &ranks).text, rank_state_name(state));
        free(ranks.items);
    }
}

/* Takes both lists. */
static void print_wait(FILE *out, const struct job *job, struct ints *late, const char *deed,
                       struct ints *waiting, double seconds)
{
    if (late->count)
        fprintf(out, "    %s %s not %s; ", phrase_ranks(job, late).text, has(late), deed);
    if (late->count && waiting->count)
        fprintf(out, "rank%s %s %s waited %.0f s\n", plural(waiting->count),
                phrase_numbers(waiting).text, has(waiting), seconds);
    else if (late->count)
        fprintf(out, "the parent has waited %.0f s\n", seconds);
    free(late->items);
    free(waiting->items);
}

static void print_job_waits(FILE *out, const struct job *job)
{
    struct ints late = {0}, waiting = {0};

    ranks_awaited_in_init(job, &late);
    if (late.count) {
        ranks_in_state(job, RANK_CONNECTED, &waiting);
        print_wait(out, job, &late, "called MPI_Init", &waiting, seconds_in_init(job));
    } else if (job->barrier.entered) {
        ranks_at_barrier(job, false, &late);
        ranks_at_barrier(job, true, &waiting);
        print_wait(out, job, &late, "entered the barrier", &waiting,
                   job->run->head->now - job->barrier.since);
    }
}

static void print_job(FILE *out, const struct job *job)
{
    const struct strv *argv = job_argv(job);
    double seconds = job->run->head->now - job->since;
    struct strv pending = {0};

    if (job->map) {
        fprintf(out, "  job %d: %s, %d rank%s, %s for %.0f s\n", job->number, argv->items[0],
                job->map->rank_count, plural(job->map->rank_count), job_state_name(job), seconds);
        print_ranks(out, job);
        print_job_waits(out, job);
        return;
    }
    for (int i = 0; i < job->claims.count; i++)
        if (claim_node(&job->claims.items[i])->state != NODE_UP)
            strv_add(&pending, job->claims.items[i].node->name);
    fprintf(out, "  %s %s has waited %.0f s for %s%s\n", job->spawned ? "a spawn of" : "job",
            argv->items[0], seconds, pending.count ? "a link to " : "free slots",
            phrase_hosts(&pending).text);
    strv_clear(&pending);
}

static void print_collective(FILE *out, const struct collective *collective,
                             const struct head *head)
{
    struct strv late = {0}, waiting = {0};

    collective_hosts(collective, false, &late);
    collective_hosts(collective, true, &waiting);
    fprintf(out, "  a %s awaits %s; ", collective_kind_name(collective), phrase_hosts(&late).text);
    fprintf(out, "%s entered %.0f s ago\n", phrase_hosts(&waiting).text,
            head->now - collective->since);
    strv_clear(&late);
    strv_clear(&waiting);
}

static void print_lookup(FILE *out, const struct lookup *lookup, const struct run *run)
{
    const struct job *job = job_find(run, lookup->job);
    char *keys = strv_join(&lookup->keys, "\", \"");

    fprintf(out, "  %s has waited %.0f s for the unpublished name \"%s\"\n",
            job ? phrase_rank(job, lookup->rank).text : "a rank", run->head->now - lookup->since,
            keys);
    free(keys);
}

static void print_fetch(FILE *out, const struct fetch *fetch, const struct run *run)
{
    const struct job *job = job_find(fetch->owner->run, fetch->job);

    fprintf(out, "  %s has waited %.0f s for the data of %s\n", fetch->asker.post->node->name,
            run->head->now - fetch->since, job ? phrase_rank(job, fetch->rank).text : "a rank");
}

static void print_requests(FILE *out, const struct run *run)
{
    const struct head *head = run->head;
    const struct collective *collective;
    const struct lookup *lookup;
    const struct fetch *fetch;
    int count = 0;

    TAILQ_FOREACH (collective, &head->collectives, siblings)
        if (collective_involves(collective, run) && count++ < MOST_LINES)
            print_collective(out, collective, head);
    TAILQ_FOREACH (lookup, &head->lookups, siblings)
        if (lookup->asker.post->run == run && count++ < MOST_LINES)
            print_lookup(out, lookup, run);
    TAILQ_FOREACH (fetch, &head->fetches, siblings)
        if (fetch->asker.post->run == run && count++ < MOST_LINES)
            print_fetch(out, fetch, run);
    if (count > MOST_LINES)
        fprintf(out, "  and %d more waits\n", count - MOST_LINES);
}

void status_print_run(FILE *out, const struct run *run)
{
    const struct job *job;

    TAILQ_FOREACH (job, &run->jobs, siblings)
        print_job(out, job);
    print_requests(out, run);
    if (run->phase == RUN_CLOSING)
        fprintf(out, "  all ranks have exited; %d hosts are sending output or cleaning up\n",
                run->post_count);
}

static char *describe_node(const struct node *node)
{
    if (node->state == NODE_UP)
        return xasprintf("%s, %d of %d slots in use, link %s", node_state_name(node), node->in_use,
                         node_slots(node), node->link ? node->head->io.kind(node->link) : "none");
    return xasprintf("%s%s%s", node_state_name(node), node->problem ? ": " : "",
                     node->problem ? node->problem : "");
}

/* Hosts that read the same share a line. */
static void print_hosts(FILE *out, const struct head *head)
{
    struct groups groups = {0};

    for (int i = 0; i < head->node_count; i++) {
        if (!node_is_shown(head->nodes[i]))
            continue;
        char *line = describe_node(head->nodes[i]);
        group_add(&groups, line, head->nodes[i]->name);
        free(line);
    }
    groups_print(out, "  ", &groups);
    groups_clear(&groups);
}

void status_print(FILE *out, struct head *head)
{
    const struct head_settings *settings = &head->settings;
    const struct run *run;

    if (settings->cluster)
        fprintf(out, "cluster %s, pid %d, log %s\n", settings->cluster, settings->pid,
                settings->log_path);
    else
        fprintf(out, "muster, pid %d\n", settings->pid);
    print_hosts(out, head);
    TAILQ_FOREACH (run, &head->runs, siblings) {
        if (run->options->mode != MODE_RUN)
            continue;
        fprintf(out, "run %d, %.0f s old%s\n", run->id, head->now - run->times[AT_SUBMIT],
                run->stopped ? ", stopped" : "");
        status_print_run(out, run);
    }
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
