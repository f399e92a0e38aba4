#include "hnp/launch/advance.h"

#include "hnp/launch/place.h"
#include "hnp/launch/ranks.h"
#include "hnp/report/display.h"
#include "hnp/report/status.h"
#include "hnp/run/plan.h"
#include "util/limits.h"
#include "util/status.h"

static const double SECONDS_TO_MENTION_FILE = 5;

static void reach(struct job *job, enum milestone milestone, enum job_phase phase)
{
    if (!job->spawned)
        run_mark(job->run, milestone);
    job_enter(job, phase);
}

/* Returns a claimed host that cannot be used, or NULL. */
static struct host *find_unreachable(const struct claims *claims)
{
    for (int i = 0; i < claims->count; i++) {
        struct host *host = claims_host(claims, i);

        if (host->state == HOST_DOWN || (host->member && host->problem))
            return host;
    }
    return NULL;
}

/* --keep-going keeps the ranks of unreachable hosts in the map, so that the others keep their
 * numbers. They are mapped on the shape of a host that answered. Returns false if none did. */
static bool lend_topology(const struct claims *claims)
{
    const struct topology *topology = NULL;

    for (int i = 0; i < claims->count && topology == NULL; i++)
        if (claims_host(claims, i)->state == HOST_UP)
            topology = claims_host(claims, i)->topology;
    for (int i = 0; i < claims->count && topology; i++)
        if (claims_host(claims, i)->topology == NULL)
            host_set_topology(claims_host(claims, i), topology);
    return topology != NULL;
}

static void await_file(struct job *job, const char *path)
{
    if (context_is_due(job->request->context, job->since + SECONDS_TO_MENTION_FILE) &&
        client_is_news(&job->request->client, path))
        client_say(&job->request->client,
                   "a spawn is still waiting to read %s; is its file server down?", path);
}

static void await_hosts(struct job *job)
{
    const struct run_spec *spec = job->request->spec;
    const struct claims *claims = &job->spec.claims;
    bool tolerant = spec->keep_going && !job->spawned && !spec->dry_run;
    struct host *down = find_unreachable(claims);

    if ((tolerant || down == NULL) && !claims_await(claims, &job->request->client, job->since))
        return;
    if (spec->verbose)
        claims_describe_links(claims, &job->request->client);
    if (down && !(tolerant && lend_topology(claims)))
        job_refuse(job, STATUS_HOST_LOST, "%s: %s", down->name,
                   down->problem ? down->problem : "it has left the cluster");
    else
        reach(job, AT_HOSTS_UP, JOB_QUEUED);
}

static void fail_preload(struct run *run, struct keeper_ref *keeper, const char *why)
{
    EACH (job, &run->jobs)
        if (job->phase == JOB_PRELOADING)
            job_refuse(job, STATUS_CANNOT_EXECUTE, "%s: cannot preload: %s", keeper->host->name,
                       why);
    /* What it holds is incomplete, so a later job must start afresh. */
    keeper_ref_end(keeper);
}

void advance_take_stored(struct run *run, struct keeper_ref *keeper,
                         const struct reply_message *reply)
{
    struct error err;

    if (preload_take_reply(keeper, reply, &err) < 0)
        fail_preload(run, keeper, err.text);
}

static void fail_to_read(struct run *run, const char *why)
{
    EACH_KEEPER (keeper, &run->request.keepers)
        if (!preload_is_done(&run->preloads, keeper))
            fail_preload(run, keeper, why);
}

void advance_take_file(struct run *run, const struct file_content *content, const struct error *err)
{
    if (preloads_take_file(&run->preloads, &run->request.keepers, content, err) < 0)
        fail_to_read(run, err->text);
}

static void open_keepers(struct job *job, struct exchange *exchange)
{
    for (int i = 0; i < job->map->host_count; i++)
        if (job->hosts[i].host->state == HOST_UP && job->map->hosts[i].rank_count)
            keepers_open(&job->request->keepers, job->hosts[i].host);
    for (int i = 0; i < job->map->host_count; i++)
        if (job->hosts[i].host->state != HOST_UP)
            ranks_lose_host(job, exchange, job->hosts[i].host, job->hosts[i].host->problem);
}

static void await_room(struct job *job, struct exchange *exchange, bool *queue_is_open)
{
    const struct run_spec *spec = job->request->spec;

    if (job->run->last_job == LIMIT_JOBS)
        job_refuse(job, STATUS_REFUSED, "a run can have at most %d jobs", LIMIT_JOBS);
    if (job_is_killing(job) || !place_job(job, queue_is_open))
        return;
    if (!job->spawned)
        ledger_grant(&job->run->ledger, &job->spec.claims, false);
    reach(job, AT_MAPPED, JOB_PRELOADING);
    display_job(job);
    if (!job->spawned && spec->stdin_rank >= job->map->rank_count)
        job_refuse(job, STATUS_REFUSED, "--stdin names rank %d, but the last rank is %d",
                   spec->stdin_rank, job->map->rank_count - 1);
    if (spec->dry_run)
        job_kill(job, 0);
    if (!job_is_killing(job))
        open_keepers(job, exchange);
}

static bool is_preloaded(const struct job *job)
{
    for (int i = 0; job->run->preloads.paths.count && i < job->map->host_count; i++)
        if (job_keeper(job, i) && !preload_is_done(&job->run->preloads, job_keeper(job, i)))
            return false;
    return true;
}

static void report_started(struct job *job)
{
    struct reply_message reply = {.text = job->name,
                                  .counts = {job->map->program_sizes, job->map->program_count}};

    reach(job, AT_STARTED, JOB_RUNNING);
    display_notes(job);
    if (!job->spawned || job_is_killing(job))
        return;
    ledger_grant(&job->run->ledger, &job->spec.claims, true);
    if (job->parent.keeper)
        plan_introduce(job->parent.keeper, job);
    answer(&job->parent, reply, (struct bytes){0});
}

/* Any run's keeper may have been told of the job. Those that are about to end need not hear. */
static void forget(const struct job *job)
{
    bool is_last = TAILQ_FIRST(&job->run->jobs) == job && TAILQ_NEXT(job, siblings) == NULL;

    EACH (request, &job->request->list->all)
        if (!is_last || request != job->request)
            EACH_KEEPER (keeper, &request->keepers)
                keeper_ref_forget_job(keeper, job->name);
}

static void end_job(struct job *job, struct exchange *exchange)
{
    struct text text;

    answer_status(&job->parent, REPLY_FAILED, job->refusal ? job->refusal : "the job was ended");
    if (job->map) {
        forget(job);
        barrier_drop_job(&exchange->barriers, job);
    }
    if (job->phase >= JOB_STARTING && job->request->spec->print_exit_codes) {
        status_print_exits(text_open(&text), job);
        client_print(&job->request->client, FRAME_STDERR, &text);
    }
    job_free(job);
}

static void advance_job(struct job *job, struct exchange *exchange, bool *queue_is_open)
{
    if (job->phase == JOB_QUEUED && job->spawned && find_unreachable(&job->spec.claims))
        job_enter(job, JOB_CONNECTING);
    if (job_spec_awaited_file(&job->spec))
        await_file(job, job_spec_awaited_file(&job->spec));
    else if (job->phase == JOB_CONNECTING && !job_is_killing(job))
        await_hosts(job);
    if (job->phase == JOB_QUEUED && !job_is_killing(job))
        await_room(job, exchange, queue_is_open);
    if (job->phase == JOB_PRELOADING && !job_is_killing(job) && is_preloaded(job)) {
        job_enter(job, JOB_STARTING);
        plan_send(job);
    }
    if (job->phase == JOB_PRELOADING && job_is_killing(job))
        ranks_cancel(job);
    if (job->phase == JOB_STARTING && job->starting_hosts == 0)
        report_started(job);
    if (job->living == 0 && job->starting_hosts == 0 && (job_is_killing(job) || job->map))
        end_job(job, exchange);
}

bool advance_jobs(struct run *run, struct exchange *exchange, bool *queue_is_open)
{
    struct request *request = &run->request;
    struct error err;

    run_begin(run);
    if (!run->begun)
        return !request->killed;
    EACH (job, &run->jobs)
        advance_job(job, exchange, queue_is_open);
    if (preloads_advance(&run->preloads, &request->keepers, request->context, &err) < 0) {
        fail_to_read(run, err.text);
        context_wake(request->context);
    }
    names_expire(&exchange->names, run);
    names_explain_waits(&exchange->names, run);
    if (TAILQ_EMPTY(&run->jobs))
        run_mark(run, AT_EXITED);
    return !TAILQ_EMPTY(&run->jobs);
}
