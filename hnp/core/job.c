#include "hnp/core/job.h"

#include <stdlib.h>

#include "hnp/core/barrier.h"
#include "hnp/core/ledger.h"
#include "hnp/core/node.h"
#include "hnp/core/outcome.h"
#include "hnp/core/output.h"
#include "hnp/core/phrase.h"
#include "hnp/core/place.h"
#include "hnp/core/plan.h"
#include "hnp/core/post.h"
#include "hnp/core/preload.h"
#include "hnp/core/rank.h"
#include "hnp/core/reach.h"
#include "hnp/core/roster.h"
#include "hnp/report/status.h"
#include "util/limits.h"
#include "util/status.h"

struct job *job_create(struct run *run)
{
    struct job *job = xcalloc(1, sizeof *job);

    job->run = run;
    job->since = run->head->now;
    job->absent = job->departed = -1;
    job->doomed = run->killed;
    TAILQ_INSERT_TAIL(&run->jobs, job, siblings);
    return job;
}

struct job *job_find(const struct run *run, int number)
{
    struct job *job;

    TAILQ_FOREACH (job, &run->jobs, siblings)
        if (job->map && job->number == number)
            return job;
    return NULL;
}

struct node *job_node(const struct job *job, int rank)
{
    return job->hosts[job->map->ranks[rank].host].node;
}

static void enter(struct job *job, enum job_phase phase)
{
    job->phase = phase;
    job->since = job->run->head->now;
}

static void mark(const struct job *job, enum milestone milestone)
{
    struct head *head = job->run->head;

    if (!job->spawned)
        job->run->times[milestone] = head->io.now(head->io.context);
}

void job_begin_first(struct run *run)
{
    const struct options *options = run->options;
    struct job *job = job_create(run);
    struct error err;

    map_request_copy(&job->request, &options->run.request);
    job->programs = xcalloc((size_t)options->run.program_count, sizeof *job->programs);
    for (int i = 0; i < options->run.program_count; i++) {
        const struct program_spec *app = &options->run.programs[i];
        struct program *program = &job->programs[i];

        strv_add_all(&program->argv, &app->argv);
        strv_add_all(&program->env, &app->env);
        program->path = xstrdup(app->path);
        program->cwd_is_default = app->wdir == NULL;
        if (app->wdir || options->run.preload_files.count == 0)
            program->cwd = xstrdup(app->wdir ? app->wdir : options->run.cwd);
    }
    if (preload_prepare(job, &err) < 0)
        job_refuse(job, STATUS_NOT_FOUND, "%s", err.text);
    else if (run_claim_hosts(run, &job->claims, &err) < 0)
        job_refuse(job, STATUS_REFUSED, "%s", err.text);
}

void job_kill(struct job *job, int grace_ms)
{
    job->doomed = true;
    head_stir(job->run->head);
    for (int i = 0; job->phase >= JOB_STARTING && i < job->map->host_count; i++) {
        struct post *post = post_find(job->run, job->hosts[i].node);

        if (post && job->map->hosts[i].rank_count)
            post_send(post, &(struct message){.type = MSG_KILL, .kill = {job->number, grace_ms}});
    }
}

void job_refuse(struct job *job, int status, const char *format, ...)
{
    va_list arguments;

    if (job->doomed)
        return;
    va_start(arguments, format);
    char *why = xvasprintf(format, arguments);
    va_end(arguments);
    if (!job->spawned) {
        run_fail(job->run, status, "%s", why);
        free(why);
        return;
    }
    const struct spawn_message *spawn = &job->spawn.spawn;
    struct job *parent = job_find(job->run, job->spawn.from.job);
    run_say(job->run, "%s could not spawn %s: %s",
            parent ? phrase_rank(parent, job->spawn.from.rank).text : "a rank",
            spawn->programs[0].argv.items[0], why);
    job->refusal = why;
    job_kill(job, 0);
}

/* Returns a claimed host that cannot be used, or NULL. */
static struct node *find_unreachable(const struct job *job)
{
    for (int i = 0; i < job->claims.count; i++) {
        struct node *node = claim_node(&job->claims.items[i]);

        if (node->state == NODE_DOWN || (node->member && node->problem))
            return node;
    }
    return NULL;
}

/* --keep-going keeps the ranks of unreachable hosts in the map, so that the others keep their
 * numbers. They are mapped on the shape of a host that answered. Returns false if none did. */
static bool lend_topology(struct job *job)
{
    const struct topology *topology = NULL;

    for (int i = 0; i < job->claims.count && topology == NULL; i++)
        if (claim_node(&job->claims.items[i])->state == NODE_UP)
            topology = claim_node(&job->claims.items[i])->topology;
    for (int i = 0; i < job->claims.count && topology; i++)
        if (claim_node(&job->claims.items[i])->topology == NULL)
            node_set_topology(claim_node(&job->claims.items[i]), topology);
    return topology != NULL;
}

static void await_hosts(struct job *job)
{
    const struct options *options = job->run->options;
    bool tolerant = options->run.keep_going && !job->spawned && !options->run.dry_run;
    struct node *down = find_unreachable(job);

    if ((tolerant || down == NULL) && !run_await_hosts(job->run, &job->claims, job->since))
        return;
    run_describe_links(job->run, &job->claims);
    if (down && !(tolerant && lend_topology(job))) {
        job_refuse(job, STATUS_HOST_LOST, "%s: %s", down->name,
                   down->problem ? down->problem : "it has left the cluster");
        return;
    }
    mark(job, AT_HOSTS_UP);
    enter(job, JOB_QUEUED);
}

/* Commits the job to its map. From here on it has a number and holds slots. */
static void admit(struct job *job)
{
    struct run *run = job->run;
    const struct map *map = job->map;

    job->number = ++run->last_job;
    job->name = xasprintf("%s@%d", run->name, job->number);
    job->ranks = xcalloc((size_t)map->rank_count, sizeof *job->ranks);
    job->living = map->rank_count;
    table_put(&run->head->jobs_by_name, job->name, job);
    ledger_charge(job);
    if (!job->spawned)
        ledger_grant_claims(job);
    job->description = plan_describe(job, AUDIENCE_OWN_RUN);
    mark(job, AT_MAPPED);
    enter(job, JOB_LOADING);
    plan_display(job);
    if (!job->spawned && run->options->run.stdin_rank >= map->rank_count)
        job_refuse(job, STATUS_REFUSED, "--stdin names rank %d, but the last rank is %d",
                   run->options->run.stdin_rank, map->rank_count - 1);
    job->doomed |= run->options->run.dry_run;
    if (job->doomed)
        return;
    for (int i = 0; i < map->host_count; i++) {
        struct node *node = job->hosts[i].node;

        if (node->state == NODE_UP && map->hosts[i].rank_count)
            preload_continue(post_open(run, node));
    }
    for (int i = 0; i < map->host_count; i++)
        if (job->hosts[i].node->state != NODE_UP)
            ranks_lose_host(job, job->hosts[i].node, job->hosts[i].node->problem);
}

static void await_room(struct job *job, bool *queue_is_open)
{
    if (job->run->last_job == LIMIT_JOBS)
        job_refuse(job, STATUS_REFUSED, "a run can have at most %d jobs", LIMIT_JOBS);
    else if (place_job(job, queue_is_open))
        admit(job);
}

static void report_started(struct job *job)
{
    struct reply_message reply = {.text = job->name,
                                  .counts = {job->map->program_sizes, job->map->program_count}};

    mark(job, AT_STARTED);
    enter(job, JOB_RUNNING);
    if (!job->spawned || job->doomed)
        return;
    ledger_grant_claims(job);
    if (job->parent.post)
        post_introduce(job->parent.post, job);
    answer(&job->parent, reply, (struct bytes){0});
}

/* Any run's keeper may have been told of the job. */
static void forget(struct job *job)
{
    struct head *head = job->run->head;
    bool is_last = TAILQ_EMPTY(&job->run->jobs);
    struct post *post;

    table_remove(&head->jobs_by_name, job->name);
    EACH_SAFELY (run, &head->runs)
        for (int at = 0; (post = post_next(run, &at));)
            if (table_remove(&post->told, job->name) && !(is_last && run == job->run))
                post_send(post, &(struct message){.type = MSG_FORGET, .text = {job->name}});
}

static void free_programs(struct job *job)
{
    for (int i = 0; i < job->request.program_count; i++) {
        strv_clear(&job->programs[i].argv);
        strv_clear(&job->programs[i].env);
        free(job->programs[i].cwd);
        free(job->programs[i].path);
        free(job->programs[i].soft.items);
    }
    free(job->programs);
}

static void end_job(struct job *job)
{
    TAILQ_REMOVE(&job->run->jobs, job, siblings);
    answer_status(&job->parent, REPLY_FAILED, job->refusal ? job->refusal : "the job was ended");
    if (job->map)
        forget(job);
    if (job->phase >= JOB_STARTING && job->run->options->run.print_exit_codes) {
        struct text text;

        status_print_exits(text_open(&text), job);
        run_print(job->run, FRAME_STDERR, &text);
    }
    job->run->head->ledger_version++;
    head_stir(job->run->head);
    claims_clear(&job->claims);
    barrier_free(&job->barrier);
    free_programs(job);
    map_request_clear(&job->request);
    message_release(&job->spawn);
    map_free(job->map);
    free(job->hosts);
    free(job->ranks);
    free(job->name);
    free(job->description);
    free(job->refusal);
    free(job);
}

void job_advance(struct job *job, bool *queue_is_open)
{
    if (job->phase == JOB_QUEUED && job->spawned && find_unreachable(job))
        job->phase = JOB_CONNECTING;
    if (job->phase == JOB_CONNECTING && !job->doomed)
        await_hosts(job);
    if (job->phase == JOB_QUEUED && !job->doomed)
        await_room(job, queue_is_open);
    if (job->phase == JOB_LOADING && !job->doomed && preload_is_done(job)) {
        enter(job, JOB_STARTING);
        plan_send(job);
    }
    if (job->phase == JOB_LOADING && job->doomed)
        ranks_cancel(job);
    if (job->phase == JOB_STARTING && job->starting_hosts == 0)
        report_started(job);
    if (job->living == 0 && job->starting_hosts == 0 && (job->doomed || job->map))
        end_job(job);
}
