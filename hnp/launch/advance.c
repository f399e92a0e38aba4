#include "hnp/launch/advance.h"

#include "hnp/launch/attempts.h"
#include "hnp/launch/job_network.h"
#include "hnp/launch/place.h"
#include "hnp/launch/ranks.h"
#include "hnp/launch/resize.h"
#include "hnp/launch/spawn.h"
#include "hnp/launch/spawn_rights.h"
#include "hnp/launch/survival.h"
#include "hnp/report/display.h"
#include "hnp/report/status.h"
#include "hnp/report/usage.h"
#include "hnp/run/plan.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

static void reach(struct job *job, enum milestone milestone, enum job_phase phase)
{
    if (!job->spawned)
        run_mark(job->run, milestone);
    job_enter(job, phase);
}

/* --keep-going keeps the ranks of unreachable hosts in the map, so that the others keep their
 * numbers. Such hosts are given the topology of one that answered. Returns false if none did. */
static bool assume_topology(const struct claims *claims)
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

static bool tolerates_lost_hosts(const struct job *job)
{
    return job_adapts(job) ||
           (job->request->spec->keep_going && !job->spawned && !job->request->spec->dry_run);
}

/* Whether a queued job must reconnect to its lost hosts. A first job in a standing cluster's queue
 * waits for them to return instead. */
static bool must_connect_again(struct job *job)
{
    return (job->spawned || job->wait.host) && !tolerates_lost_hosts(job) &&
           !claims_are_up(&job->spec.claims);
}

static void await_hosts(struct job *job)
{
    const struct run_spec *spec = job->request->spec;
    struct claims *claims = &job->spec.claims;
    bool tolerant = tolerates_lost_hosts(job);
    bool has_files = job->is_restart || job_find_files(job);
    const struct host *down = claims_find_unreachable(claims);
    bool may_go_on = tolerant || down == NULL;
    struct error err;

    if (may_go_on && (!claims_await(claims, &job->request->client, job->since) || !has_files)) {
        job_network_look_ahead(job);
        return;
    }
    if (spec->verbose)
        claims_describe_links(claims, &job->request->client);
    if (job_adapts(job) && !job->is_restart)
        job->has_skipped = claims_report_skipped(claims, &job->request->client) > 0;
    if (down && !job_adapts(job) && !(tolerant && assume_topology(claims)))
        job_refuse(job, STATUS_HOST_LOST, "%s: %s", down->name,
                   down->problem ? down->problem : "it has left the cluster");
    else if (job->spawned && spawn_check_head(job->run, claims, &err) < 0)
        job_refuse(job, STATUS_REFUSED, "%s", err.text);
    else
        reach(job, AT_HOSTS_UP, JOB_QUEUED);
}

static void open_keepers(struct job *job, struct exchange *exchange)
{
    for (int i = 0; i < job->map->host_count; i++)
        if (job->hosts[i].host->state == HOST_UP && job->map->hosts[i].rank_count)
            remains_open_keeper(job->run, job->hosts[i].host);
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
    if (!job->spawned) {
        ledger_grant(&job->run->ledger, &job->spec.claims);
        attempt_note_map(job);
    }
    reach(job, AT_MAPPED, JOB_PRELOADING);
    job_network_begin(job);
    if (!spec->dry_run && !job_is_killing(job))
        open_keepers(job, exchange);
}

/* The displays wait for the network, since they show it. */
static void await_network(struct job *job)
{
    const struct run_spec *spec = job->request->spec;

    job->has_network = job_network_await(job);
    if (!job->has_network || job_is_killing(job))
        return;
    display_job(job);
    if (!job->spawned && spec->stdin_rank >= job->map->rank_count)
        job_refuse(job, STATUS_REFUSED, "--stdin names rank %d, but the last rank is %d",
                   spec->stdin_rank, job->map->rank_count - 1);
    if (!job->spawned && spec->held.count &&
        spec->held.items[spec->held.count - 1] >= job->map->rank_count)
        job_refuse(job, STATUS_REFUSED,
                   "--wait-for-debugger names rank %d, but the last rank is %d",
                   spec->held.items[spec->held.count - 1], job->map->rank_count - 1);
}

static bool have_ended_predecessors(const struct job *job)
{
    for (int i = 0; job->run->remains.size && i < job->map->host_count; i++)
        if (job_keeper(job, i) && call_is_open(&job_keeper(job, i)->recovery))
            return false;
    return true;
}

static void await_start(struct job *job)
{
    if (!display_more(job))
        return;
    if (job->request->spec->dry_run) {
        if (job->sources && job->sources->listing.refusal)
            job_refuse(job, STATUS_REFUSED, "%s", job->sources->listing.refusal);
        job_kill(job, 0);
    } else if (have_ended_predecessors(job) && job_deliver_files(job, attempt_blame) &&
               job_await_ports(job)) {
        job_enter(job, JOB_STARTING);
        plan_send(job, ranks_take_plan_reply);
        if (!job->spawned && job->starting_hosts) {
            job->run->attempts.has_sent_plans = true;
            remains_note_attempt(job->run);
        }
    }
}

/* Whether any rank has started; for a job that is being killed, whether all had. */
static bool has_started(const struct job *job)
{
    int started = 0;

    for (int rank = 0; rank < job->map->rank_count; rank++)
        started += job->ranks[rank].pid != 0;
    return started >= (job_is_killing(job) ? job->map->rank_count : 1);
}

static void mention_held(struct job *job)
{
    const struct run_spec *spec = job->request->spec;
    CLEANUP(ints_clear) struct ints held = {0};

    for (int rank = 0; (spec->holds_all || spec->held.count) && rank < job->map->rank_count; rank++)
        if (job_holds(job, rank))
            *APPEND(held.items, held.count) = rank;
    if (held.count && !job_is_killing(job))
        client_say(&job->request->client, "%s wait%s for a debugger, as in: muster --debug %d %s",
                   format_ranks(job, &held).text, held.count == 1 ? "s" : "", held.items[0],
                   job->run->id);
}

static void report_started(struct job *job)
{
    struct spawned_reply spawned = {job->name, {job->map->program_sizes, job->map->program_count}};

    /* A rank may have failed by now, while other hosts were still starting theirs. */
    attempt_note_start(job);
    job->request->keepers.changes += !job->spawned;
    reach(job, AT_STARTED, JOB_RUNNING);
    display_notes(job);
    mention_held(job);
    if (has_started(job))
        run_detach(job->run);
    if (job->request->spec->torch)
        job_network_note_need(job, 0, NULL);
    if (!job->spawned || job_is_killing(job))
        return;
    ledger_grant(&job->run->ledger, &job->spec.claims);
    context_wake(job->request->context); /* for the spawns that wait for those slots */
    if (job->parent.keeper)
        plan_introduce(job->parent.keeper, job);
    answer(&job->parent, (struct message){.spawned = spawned});
}

/* Tells every run's keepers to forget the job. Its own run's keepers are skipped if they are about
 * to end, or if survivors may still ask about its dead ranks. */
static void forget(const struct job *job)
{
    bool is_last = TAILQ_FIRST(&job->run->jobs) == job && TAILQ_NEXT(job, siblings) == NULL;
    bool is_still_needed = job->request->spec->survives && job->has_failed_rank;

    EACH (request, &job->request->list->all)
        if (!(is_last || is_still_needed) || request != job->request)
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

/* Once an MPICH parent has the reply to its spawn, nothing can interrupt its wait for the children.
 * So the reply is held until they are about to connect, and is an error if they die first. */
static bool holds_answer(const struct job *job)
{
    return job->spawn.spawn.preput_count && survival_awaits_meeting(job) && job->living &&
           !job_is_killing(job);
}

static void advance_job(struct job *job, struct exchange *exchange, bool *queue_is_open)
{
    survival_check_meeting(job, exchange);
    if (job->phase == JOB_QUEUED && must_connect_again(job))
        job_enter(job, JOB_CONNECTING);
    if (job->spec.reading && !job_is_killing(job))
        spawn_advance(job);
    if (job->phase == JOB_CONNECTING && !job->spec.reading && !job_is_killing(job))
        await_hosts(job);
    if (job->phase == JOB_QUEUED && !job_is_killing(job) && place_knows_devices(job))
        await_room(job, exchange, queue_is_open);
    if (job->phase == JOB_PRELOADING && !job->has_network && !job_is_killing(job))
        await_network(job);
    if (job->request->context->settings.cluster && job->phase >= JOB_QUEUED &&
        (job->phase == JOB_QUEUED || job->has_network) && !job_is_killing(job) &&
        place_knows_devices(job))
        run_detach(job->run);
    if (job->phase == JOB_PRELOADING && job->has_network && !job_is_killing(job))
        await_start(job);
    if (job->phase == JOB_PRELOADING && job_is_killing(job))
        ranks_cancel(job);
    if (job->phase == JOB_STARTING && job->starting_hosts == 0 && !holds_answer(job))
        report_started(job);
    if (job->living == 0 && job->starting_hosts == 0 && (job_is_killing(job) || job->map))
        end_job(job, exchange);
}

bool advance_jobs(struct run *run, struct exchange *exchange, bool *queue_is_open)
{
    struct request *request = &run->request;

    attempt_begin(run);
    if (!run->attempts.has_job && !request->killed)
        return true;
    EACH (job, &run->jobs)
        advance_job(job, exchange, queue_is_open);

    resize_watch(run);
    display_run(run, false);
    names_expire(&exchange->names, run);
    names_explain_waits(&exchange->names, run);
    if (TAILQ_EMPTY(&run->jobs)) {
        run_mark(run, AT_EXITED);
        run_judge_deaths(run);
    }
    job_network_watch(run);
    if (!TAILQ_EMPTY(&run->jobs))
        return true;
    if (!attempt_end(run)) {
        run_stay_attached(run);
        return false;
    }
    usage_report(run);
    names_drop_run(&exchange->names, run);
    return true;
}

bool advance_collection(struct run *run)
{
    struct request *request = &run->request;
    struct collection *collection = &run->collection;
    bool is_aborting = request->interruptions > 1,
         is_over = request->closing && request->keepers.count == 0;

    collection_advance(collection, is_aborting);
    bool is_settled = is_over && (collection_settle(collection) || is_aborting);

    request->is_collecting = collection->incoming_count > 0 || is_over;
    if (collection->has_failed || (is_settled && collection->has_conflict))
        request_set_status(request, STATUS_FAILED);
    return is_settled;
}
